import { useId, useState } from "react";
import useSWR from "swr";
import { call } from "../api/client";
import { asText, type Members } from "../api/json";
import type { SchedulePreview } from "../api/types";
import type { OwnFieldProps, OwnFields } from "../forms/context";
import { Field } from "../forms/Field";
import { refusalOf } from "../forms/wording";
import { clockOf, DAYS, lineOf, type Times, timesOf, USUAL_TIMES } from "../ui/cron";
import { Failure } from "../ui/Notices";

const REPEATS = {
  interval: "At an interval",
  hourly: "Every hour",
  daily: "Every day",
  weekly: "On some days of the week",
  monthly: "Every month",
  cron: "By a cron line",
};
type Repeat = keyof typeof REPEATS;

const ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone")];
const NAMED = {
  properties: {
    cron_expression: { title: "Cron line" },
    interval_seconds: { title: "Every" },
    timezone: { title: "Time zone" },
  },
};
const numbers = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** When a schedule fires. It stands for the fields of the cron line, the interval and the time zone. */
function Timing({ members, onMembers }: OwnFieldProps) {
  const { cron, cronExpression, intervalSeconds, cron_expression, interval_seconds, ...rest } = members;
  const line = asText(cron_expression ?? cronExpression ?? cron ?? "");
  const interval = interval_seconds ?? intervalSeconds;
  const known = timesOf(line);
  // What is typed stays in its field, also while it is empty or spells one of the simple schedules.
  const [typing, setTyping] = useState<Repeat>();
  const repeat = interval != null ? "interval" : (typing ?? known?.repeat ?? (line ? "cron" : undefined));
  const times = known ?? USUAL_TIMES;
  const setLine = (text: unknown) => onMembers({ ...rest, cron_expression: text });
  const setTimes = (changes: Partial<Times>) => setLine(lineOf({ ...times, ...changes }));
  const clock = useId();

  function choose(next?: Repeat) {
    setTyping(next === "cron" || next === "interval" ? next : undefined);
    if (next === "interval") onMembers({ ...rest, interval_seconds: "15m" });
    else if (next === "cron") setLine(line || lineOf(times));
    else if (next) setTimes({ repeat: next });
    else onMembers(rest);
  }

  function type(as: Repeat, timing: Members) {
    setTyping(as);
    onMembers({ ...rest, ...timing });
  }

  return (
    <>
      <Field
        required
        label="Repeat"
        schema={{ enum: Object.keys(REPEATS), "x-labels": REPEATS }}
        value={repeat}
        onChange={(next) => choose(next as Repeat)}
      />
      {repeat === "interval" && (
        <Field
          label="Every"
          schema={{ "x-duration": "s" }}
          value={interval}
          onChange={(interval_seconds) => type("interval", { interval_seconds })}
        />
      )}
      {repeat === "cron" && (
        <Field
          label="Cron line"
          schema={{ type: "string", description: "Minute, hour, day, month and weekday, as in `*/10 8-18 * * 1-5`." }}
          value={line}
          onChange={(cron_expression) => type("cron", { cron_expression })}
        />
      )}
      {repeat === "weekly" && (
        <fieldset className="days" aria-label="Days">
          {[1, 2, 3, 4, 5, 6, 0].map((day) => {
            const isOn = times.days.includes(day);
            const days = isOn ? times.days.filter((other) => other !== day) : [...times.days, day];
            return (
              <button
                key={day}
                type="button"
                title={DAYS[day]}
                aria-pressed={isOn}
                onClick={() => days.length && setTimes({ days })}
              >
                {DAYS[day]?.slice(0, 3)}
              </button>
            );
          })}
        </fieldset>
      )}
      {repeat === "monthly" && (
        <Field
          label="On day"
          schema={{
            enum: numbers(1, 31),
            default: 1,
            description: times.date > 28 ? "A shorter month is left out." : "",
          }}
          value={times.date}
          onChange={(date) => setTimes({ date: Number(date) })}
        />
      )}
      {repeat && repeat !== "interval" && (
        <div className="row pair">
          {repeat === "hourly" ? (
            <Field
              label="At minute"
              schema={{ enum: numbers(0, 59), default: 0 }}
              value={times.minute}
              onChange={(minute) => setTimes({ minute: Number(minute) })}
            />
          ) : (
            repeat !== "cron" && (
              <div className="field">
                <label htmlFor={clock}>At</label>
                <input
                  id={clock}
                  type="time"
                  value={clockOf(times)}
                  onChange={({ target }) => {
                    const [hour, minute] = target.value.split(":").map(Number);
                    if (minute !== undefined) setTimes({ hour, minute });
                  }}
                />
              </div>
            )
          )}
          <Field
            label="Time zone"
            schema={{ enum: ZONES, default: "UTC" }}
            value={rest.timezone}
            onChange={(timezone) => onMembers({ ...members, timezone })}
          />
        </div>
      )}
      {(line || interval != null) && (
        <NextTimes
          timing={{ cron_expression: line || undefined, interval_seconds: interval, timezone: rest.timezone }}
        />
      )}
    </>
  );
}

/** The server's own reckoning, in the schedule's time zone. */
function NextTimes({ timing }: { timing: Members }) {
  const path = "/api/workflows/schedules/preview?count=5";
  const { data, error } = useSWR([path, timing], () => call<SchedulePreview>("POST", path, timing), {
    keepPreviousData: true,
    shouldRetryOnError: false,
  });
  if (error || !data) return <Failure error={refusalOf(error, NAMED)} />;
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "medium", timeZone: "UTC" });
  return (
    <figure className="next-times">
      <figcaption>Next times</figcaption>
      <ol>
        {data.times.map(({ at, local }) => (
          <li key={at}>
            <time dateTime={at}>{format.format(new Date(`${local.slice(0, 19)}Z`)).replace(/(:\d\d):00\b/, "$1")}</time>
          </li>
        ))}
      </ol>
      <p className="hint">In {data.timezone}</p>
    </figure>
  );
}

const Nothing = () => null;

export const SCHEDULE_FIELDS: OwnFields = { cron_expression: Timing, interval_seconds: Nothing, timezone: Nothing };
