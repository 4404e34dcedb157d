// A policy has the language's own globals, and these few.
const globals = {
  console: "readonly",
  setTimeout: "readonly",
  TextDecoder: "readonly",
  TextEncoder: "readonly",
};

module.exports = [require("@eslint/js").configs.recommended, { languageOptions: { globals } }];
