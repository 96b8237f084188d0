// Runs highlight.js away from the page. It answers {language, code} with that code as marked-up
// text, or with null for a language that it does not know. Its first message says that it is ready.
/* eslint-env worker */
// @ts-check

/** @type {any} The page's types describe a window, which this is not. */
const scope = self;

scope.importScripts("highlight.min.js");
scope.hljs.configure({ hideUpgradeWarningAcceptNoSupportOrSecurityUpdates: true });
scope.onmessage = (/** @type {MessageEvent} */ { data: { language, code } }) => {
  const known = scope.hljs.getLanguage(language);
  scope.postMessage(known ? scope.hljs.highlight(language, code, true).value : null);
};
scope.postMessage("ready");
