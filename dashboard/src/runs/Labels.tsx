/** A run's labels. With `onChoose`, each is a button that gives its `name=value`. */
export function Labels({ labels, onChoose }: { labels: Record<string, string>; onChoose?: (pair: string) => void }) {
  const entries = Object.entries(labels);
  if (!entries.length) return null;
  return (
    <div className="chips">
      {entries.map(([name, value]) =>
        onChoose ? (
          <button
            key={name}
            type="button"
            title="Show runs with this label"
            onClick={() => onChoose(`${name}=${value}`)}
          >
            {name}: {value}
          </button>
        ) : (
          <span key={name}>
            {name}: {value}
          </span>
        ),
      )}
    </div>
  );
}
