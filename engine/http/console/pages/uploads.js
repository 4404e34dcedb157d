// The policies that are not built in: uploading and removing them.

import { deletePolicy, putPolicy } from "../api.js";
import { ask, field, textInput } from "../dialog.js";
import { h, patch } from "../dom.js";
import { commas, paragraphs, rowButton } from "../explain.js";
import * as show from "../format.js";
import { table } from "../table.js";
import { badge, banner, button, card, link, mayOperate } from "../widgets.js";

/** @param {Me} me @param {Policy[]} policies @param {Job[]} jobs @param {Maybe<string>} refused Why no change can be made. */
export function customPolicies(me, policies, jobs, refused) {
  const custom = policies.filter((policy) => !policy.builtin);
  const users = (/** @type {string} */ name) =>
    jobs.filter((job) => job.policy === name).map((job) => job.name);
  const removeButton = (/** @type {Policy} */ { name }) =>
    rowButton("Remove", name, () => askRemove(name, users(name), refused));
  const list = table(
    custom,
    [
      ["Policy", (policy) => h("strong", {}, policy.name)],
      [
        "Version",
        ({ quarantined, compiling, description }) =>
          quarantined
            ? [badge("cannot run", "bad"), " ", quarantined]
            : compiling
              ? badge("compiling", "busy")
              : description?.version || show.UNKNOWN,
      ],
      ["Digest", ({ digest }) => (digest ? h("code", { title: digest }, digest.slice(0, 12)) : show.UNKNOWN)],
      [">Size", (policy) => show.bytes(policy.size_bytes)],
      ["Jobs", ({ name }) => commas(users(name).map((job) => link("jobs", job)))],
      [">", (policy) => mayOperate(me) && removeButton(policy)],
    ],
    "There are only the built-in policies.",
  );
  return card(
    "Your own policies",
    list,
    mayOperate(me) && button("Upload…", () => askUpload(custom, refused)),
  );
}

/** @param {Policy[]} existing @param {Maybe<string>} refused */
function askUpload(existing, refused) {
  const warning = h("div");
  const warn = () =>
    patch(
      warning,
      existing.some((policy) => policy.name === name.value.trim()) &&
        banner("warn", "This replaces the policy of that name. Runs that have begun keep the old one."),
    );
  const name = textInput({ required: true, oninput: warn });
  const onchange = () => {
    name.value ||= file.files?.[0]?.name.replace(/\.wasm$/, "") ?? "";
    warn();
  };
  const file = /** @type {HTMLInputElement} */ (
    h("input", { type: "file", accept: ".wasm", required: true, onchange })
  );
  const body = [
    paragraphs(
      "Choose the file that `kastellan policy build` has made. Compiling a large one can take minutes.",
    ),
    h("div.fields", {}, field("File", file), field("Name", name, "Jobs and runs use this name.")),
    warning,
  ];
  const act = () => putPolicy(name.value.trim(), file.files?.[0]);
  ask("Upload a policy", body, [{ text: "Upload", kind: "primary", refused, act }]);
}

/** @param {string} name @param {string[]} jobs @param {Maybe<string>} refused */
function askRemove(name, jobs, refused) {
  const body = [
    paragraphs("Its file is deleted from the server. Runs that have begun go on."),
    jobs.length > 0 && banner("warn", `These jobs cannot start without it: ${jobs.join(", ")}.`),
  ];
  ask(`Remove policy ${name}`, body, [
    { text: "Remove", kind: "danger", refused, act: () => deletePolicy(name) },
  ]);
}
