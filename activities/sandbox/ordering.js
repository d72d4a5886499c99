// What `strict_ordering.py` puts in the place of `<`, `<=`, `>` and `>=`, and around the values that they rest on.
{
  const { stringify, parse } = JSON;
  const { inOrder } = globalThis;
  delete globalThis.inOrder;
  const ofNumbers = { lt: (a, b) => a < b, lte: (a, b) => a <= b, gt: (a, b) => a > b, gte: (a, b) => a >= b };
  const isNumber = (value) => typeof value === "bigint" || (typeof value === "number" && !Number.isNaN(value));

  // Python reads NaN and Infinity, which JSON lacks. Of a list or an object it needs only the kind.
  function write(value) {
    if (typeof value === "number") return String(value);
    if (Object(value) === value) return Array.isArray(value) ? "[]" : "{}";
    return stringify(value) ?? "null";
  }

  globalThis.$$order = (left, ordering, right) => {
    if (left instanceof Date) left = left.getTime();
    if (right instanceof Date) right = right.getTime();
    if (isNumber(left) && isNumber(right)) return ofNumbers[ordering](left, right);
    const verdict = parse(inOrder(`["${ordering}",${write(left)},${write(right)}]`));
    if (typeof verdict === "string") throw new TypeError(verdict);
    return verdict;
  };

  globalThis.$$present = (value) => {
    if (value != null && (typeof value !== "string" || value.trim())) return value;
    throw new TypeError("cannot compare what is calculated from a missing or blank value");
  };
}
