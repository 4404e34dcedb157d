// The buttons of a run that has not ended.

import { post } from "../api.js";
import { ask, attempt, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { whyNotApprove } from "../refusals.js";
import { button } from "../widgets.js";
import { actionCounts, irreversible } from "./preview.js";
import { runName } from "./runs.js";

/** @param {Run} run @param {RunPath} path @param {Me} me */
export function controls(run, path, me) {
  const name = runName(run);
  const steer = (/** @type {"cancel" | "pause" | "resume"} */ verb) => () => post(`${path}/${verb}`);
  const awaitsApproval = run.state === "awaiting-approval";
  const cancel = () =>
    ask(
      `Cancel ${name}`,
      run.dry_run
        ? "A dry run changes nothing."
        : [
            "reassign" in run.grants &&
              h(
                "p",
                {},
                "Moves in flight are cancelled, and what they have copied is thrown away. Finished moves stay.",
              ),
            "hooks" in run.grants &&
              h(
                "p",
                {},
                "A restart or another hook that is under way is left to finish. No further one starts.",
              ),
            h(
              "p",
              {},
              "Its throttles and other temporary changes are removed. Afterwards, its page offers what can still be finished or rolled back.",
            ),
          ],
      [{ text: "Cancel the run", kind: "danger", act: steer("cancel") }],
    );
  const { preview } = run;
  const approve = () => {
    const comment = textInput({ maxlength: 500 });
    const what =
      preview &&
      h(
        "p",
        {},
        `It will make ${actionCounts(preview)}`,
        preview.bytes_to_copy > 0 &&
          `, and copy ${preview.moves_of_unknown_size ? "at least " : ""}${show.bytes(preview.bytes_to_copy)}`,
        ".",
      );
    ask(
      `Approve ${name}`,
      [
        what,
        preview && irreversible(preview),
        h("p.muted", {}, "Any other change would ask for approval again."),
        field("Comment", comment, "Optional, such as a ticket's number."),
      ],
      [
        {
          text: "Approve",
          kind: "primary",
          refused: whyNotApprove(me, run),
          act: () => post(`${path}/approve`, { comment: comment.value }),
        },
      ],
    );
  };
  const pauseOrResume = run.state === "paused" ? "resume" : "pause";
  const restarted = (/** @type {number} */ broker) =>
    button(`Node ${broker} is restarted`, () => askRestarted(name, path, broker), "primary");
  return [
    (run.awaited_restarts ?? []).map(restarted),
    awaitsApproval && button("Approve", approve, "primary"),
    !awaitsApproval &&
      !run.dry_run &&
      run.state !== "cleaning-up" &&
      button(show.sentence(pauseOrResume), () => attempt(`${pauseOrResume} ${name}`, steer(pauseOrResume))),
    "throttle" in run.grants && !run.dry_run && button("Throttle", () => askThrottle(run, path)),
    button("Cancel", cancel, "danger"),
  ];
}

/** @param {Run} run @param {RunPath} path */
function askThrottle(run, path) {
  const { min_bytes_per_sec: least, max_bytes_per_sec: most } = run.throttle_bounds;
  const written = (/** @type {Maybe<number>} */ rate) =>
    rate == null ? "" : rate % 1000 ? `${rate}B/s` : `${rate / 1e6}MB/s`;
  const [max, min] = [most, least].map((rate) =>
    textInput({ value: written(rate), placeholder: "such as 50MB/s" }),
  );
  const act = () => {
    const bounds = { min: min.value.trim() || null, max: max.value.trim() || null };
    return post(`${path}/throttle`, { ...bounds, clear: !bounds.min && !bounds.max });
  };
  const effect = h(
    "p",
    {},
    "These limits hold on each broker, whatever the policy asks for. Leave a field empty to let the policy choose.",
  );
  ask(
    `Throttle ${runName(run)}`,
    [effect, h("div.fields", {}, field("At most", max), field("At least", min))],
    [{ text: "Set", kind: "primary", act }],
  );
}

/** @param {string} name @param {RunPath} path @param {number} broker */
function askRestarted(name, path, broker) {
  const cause = textInput({});
  const failed = () =>
    post(`${path}/restarted`, { broker, failure: cause.value.trim() || "no reason was given" });
  ask(
    `Report to ${name}`,
    [
      h(
        "p",
        {},
        `Restart node ${broker} yourself, and then say so here. The run goes on once the node is up and in sync.`,
      ),
      h(
        "details",
        {},
        h("summary", {}, "It could not be restarted"),
        h("div.fields", {}, field("Why", cause, "The run then fails, and restarts no other node.")),
      ),
    ],
    [
      {
        text: "It has been restarted",
        kind: "primary",
        act: () =>
          cause.value.trim()
            ? Promise.reject(new Error("Clear the reason first, or report the failure."))
            : post(`${path}/restarted`, { broker }),
      },
      { text: "Report a failure", kind: "danger", act: failed },
    ],
  );
}
