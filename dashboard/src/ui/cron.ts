/** The cron lines that a form can stand for. Any other is edited as text. */

export const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

export interface Times {
  repeat: "hourly" | "daily" | "weekly" | "monthly";
  minute: number;
  hour: number;
  /** From 0, which is Sunday. */
  days: number[];
  date: number;
}

export const USUAL_TIMES: Times = { repeat: "daily", minute: 0, hour: 9, days: [1, 2, 3, 4, 5], date: 1 };

const SIMPLE = /^([0-5]?\d) (?:\* \* \* \*|([01]?\d|2[0-3]) (?:(\d\d?) \* \*|\* \* (\*|[0-7](?:[,-][0-7])*)))$/;

function daysIn(field: string) {
  const days = field.split(",").flatMap((part) => {
    const [first = 0, last = first] = part.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => (first + offset) % 7);
  });
  return [...new Set(days)];
}

export function timesOf(line: string): Times | undefined {
  const [, minute, hour, date, days] = SIMPLE.exec(line.trim()) ?? [];
  if (!minute) return undefined;
  const times = { ...USUAL_TIMES, minute: Number(minute) };
  if (!hour) return { ...times, repeat: "hourly" };
  if (date) return { ...times, hour: Number(hour), repeat: "monthly", date: Number(date) };
  if (!days || days === "*") return { ...times, hour: Number(hour) };
  return { ...times, hour: Number(hour), repeat: "weekly", days: daysIn(days) };
}

export const lineOf = ({ repeat, minute, hour, days, date }: Times) =>
  [
    minute,
    repeat === "hourly" ? "*" : hour,
    repeat === "monthly" ? date : "*",
    "*",
    repeat === "weekly" ? days.toSorted().join() : "*",
  ].join(" ");

export const clockOf = ({ hour, minute }: Times) => [hour, minute].map((part) => `${part}`.padStart(2, "0")).join(":");

/** The line in words, or else as it is. */
export function inWords(line: string) {
  const times = timesOf(line);
  if (!times) return line;
  const days =
    times.days.toSorted().join() === "1,2,3,4,5" ? ["Weekdays"] : times.days.map((day) => DAYS[day]?.slice(0, 3));
  return {
    hourly: `Hourly at minute ${times.minute}`,
    daily: `Daily at ${clockOf(times)}`,
    weekly: `${days.join(", ")} at ${clockOf(times)}`,
    monthly: `Monthly on day ${times.date} at ${clockOf(times)}`,
  }[times.repeat];
}
