// Prepares a fresh engine for one job. Its value starts the job, and returns a function that gives the
// outcome: a digit for its kind, as in javascript_process.py, and then JSON.
(() => {
  const { parse, stringify, rawJSON } = JSON;
  const { fetchMember, Date: RealDate } = globalThis;
  const AsyncFunction = (async () => {}).constructor;
  let job, state;

  // The clock and the random numbers come from the node's first event, so that a replay gets the same.
  function Date(...parts) {
    if (!new.target) return new RealDate(job.now).toString();
    return Reflect.construct(RealDate, parts.length ? parts : [job.now], new.target);
  }
  Date.prototype = RealDate.prototype;
  Date.prototype.constructor = globalThis.Date = Date;
  Date.parse = RealDate.parse;
  Date.UTC = RealDate.UTC;
  Date.now = () => job.now;
  Math.random = () => {
    // The sfc32 generator.
    const [a, b, c, count] = (state ??= job.seed.match(/.{8}/g).map((word) => parseInt(word, 16)));
    const next = (a + b + count) | 0;
    state = [b ^ (b >>> 9), (c + (c << 3)) | 0, (((c << 21) | (c >>> 11)) + next) | 0, (count + 1) | 0];
    return (next >>> 0) / 2 ** 32;
  };
  delete globalThis.performance;
  delete globalThis.fetchMember;
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };

  // An integer that a Number would round is a BigInt here, and keeps its digits on the way out.
  const exactly = (key, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const read = (text) => parse(text, /\d{16}/.test(text) ? exactly : undefined);
  JSON.parse = (text, reviver) => (reviver ? parse(text, reviver) : read(text));
  BigInt.prototype.toJSON = function () {
    return rawJSON(this.toString());
  };

  // Half of a surrogate pair, as `slice` can leave, has no UTF-8 form.
  function write(value) {
    const text = stringify(value) ?? "";
    if (!text.includes("\\ud")) return text;
    return text.replace(/\\\\|\\ud[89a-f]../g, (found) => (found.length > 2 ? "\\ufffd" : found));
  }

  const ask = (place) => read(fetchMember(stringify(place)));

  // A long list that is fetched one member at a time, until the code has read many or does anything else with it.
  function longList(place, length) {
    const list = [], fetched = new Map(), traps = Object.create(null);
    const isMember = (key) => typeof key === "string" && String(key >>> 0) === key && key < length;
    function load() {
      for (const name of Object.keys(traps)) delete traps[name];
      ask([...place, null]).forEach((member, at) => (list[at] = fetched.has(at) ? fetched.get(at) : member));
      return list;
    }
    traps.has = (_, key) => isMember(key) || key in list;
    traps.get = (_, key) => {
      if (!isMember(key)) return key === "length" ? length : list[key];
      if (fetched.size >= 64) return load()[key];
      if (!fetched.has(+key)) fetched.set(+key, ask([...place, +key]));
      return fetched.get(+key);
    };
    for (const name of ["set", "defineProperty", "deleteProperty", "ownKeys", "getOwnPropertyDescriptor", "preventExtensions"])
      traps[name] = (_, ...rest) => Reflect[name](load(), ...rest);
    return new Proxy(list, traps);
  }

  function withLongLists({ value, lists }, place) {
    const root = { value };
    for (const [path, length] of lists) {
      const steps = ["value", ...path];
      const owner = steps.slice(0, -1).reduce((outer, name) => outer[name], root);
      owner[steps.at(-1)] = longList([...place, ...path], length);
    }
    return root.value;
  }

  function inherit(variable, member) {
    const owner = job.variables[variable];
    const keep = (value, enumerable) =>
      Object.defineProperty(owner, member, { value, enumerable, writable: true })[member];
    const get = () => keep(withLongLists(ask([variable, member]), [variable, member]), false);
    Object.defineProperty(owner, member, { configurable: true, get, set: (value) => keep(value, true) });
  }

  function failure(error) {
    if (error === null || (error instanceof InternalError && error.message === "out of memory")) return "2";
    let text = error instanceof Error || typeof error !== "object" ? String(error) : stringify(error);
    // The engine puts two lines of its own before the body.
    const line = /<input>:(\d+)/.exec(error?.stack)?.[1] - 2;
    if (line > 0 && !job.body.startsWith("return (")) text += ` (line ${line})`;
    return "1" + write(text.slice(0, 10000));
  }

  return (request) => {
    let outcome = '1"the code waits for a promise that nothing will settle"';
    job = read(request);
    withLongLists({ value: job.variables, lists: job.lists ?? [] }, []);
    for (const variable in job.inherited) for (const member of job.inherited[variable]) inherit(variable, member);
    Object.assign(globalThis, job.variables);
    (async () => {
      try {
        outcome = "0" + write(await AsyncFunction(job.body)());
      } catch (error) {
        outcome = '1"the code threw a value that has no text"';
        outcome = failure(error);
      }
    })();
    return () => outcome;
  };
})();
