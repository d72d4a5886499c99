/** CodeMirror. It is most of the page's size, so it is loaded when the first field needs it. */

import {
  autocompletion,
  type Completion,
  type CompletionContext,
  closeBrackets,
  closeBracketsKeymap,
  insertCompletionText,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { javascriptLanguage, localCompletionSource } from "@codemirror/lang-javascript";
import { json } from "@codemirror/lang-json";
import { python } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  StreamLanguage,
  syntaxHighlighting,
  syntaxTree,
} from "@codemirror/language";
import { shell } from "@codemirror/legacy-modes/mode/shell";
import { EditorState, Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { type Ref, useEffectEvent, useImperativeHandle, useLayoutEffect, useRef } from "react";

const LANGUAGES = {
  javascript: () => [javascriptLanguage, javascriptLanguage.data.of({ autocomplete: localCompletionSource })],
  python: () => [python(), indentUnit.of("    ")],
  bash: () => StreamLanguage.define(shell),
  json,
};

export type Language = keyof typeof LANGUAGES;

export interface Offer {
  /** What it is found by. */
  label: string;
  detail: string;
  /** Is called when it is chosen, and gives the text to insert. */
  spell: () => string;
}

export interface Handle {
  insert: (text: string) => void;
}

export interface Props {
  label: string;
  value: string;
  language: Language;
  /** It is one expression, so it has no line numbers, and Tab leaves it. Templates count in its strings too. */
  isExpression?: boolean;
  offers?: Offer[];
  onChange: (text: string) => void;
  onBlur?: () => void;
  ref?: Ref<Handle>;
}

const COLOURS = HighlightStyle.define([
  { tag: [tags.keyword, tags.operatorKeyword], color: "var(--accent)" },
  { tag: [tags.string, tags.regexp], color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null, tags.atom], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const THEME = EditorView.theme({
  "&": { maxHeight: "420px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "var(--code-font)" },
  ".cm-content": { minHeight: "var(--code-height)", padding: "5px 26px 5px 2px", caretColor: "var(--text)" },
  ".cm-gutters": { border: "none", borderRadius: "6px 0 0 6px", background: "var(--sunken)", color: "var(--muted)" },
  ".cm-tooltip": {
    overflow: "hidden",
    border: "1px solid var(--line-strong)",
    borderRadius: "8px",
    background: "var(--surface)",
    boxShadow: "var(--shadow)",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { maxWidth: "340px", font: "12px var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "5px 8px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--accent-soft)",
    color: "inherit",
  },
  ".cm-completionDetail": { marginLeft: "12px", color: "var(--muted)", fontStyle: "normal" },
});

/** A bare word completes to the variables that begin with it, and `{{` to any. */
function complete(context: CompletionContext, offers: Offer[], isExpression?: boolean) {
  const { text = "", from = context.pos } = context.matchBefore(/(\{\{\s*)?[\p{L}\p{N}_$.]*/u) ?? {};
  const [isTemplate, word] = [text.startsWith("{{"), text.replace(/^\{\{\s*|^\$/, "").toLowerCase()];
  const isProse = /string|comment/i.test(syntaxTree(context.state).resolveInner(context.pos, -1).name);
  if ((!text && !context.explicit) || (isProse && !(isTemplate && isExpression))) return null;
  const matches = (label: string) =>
    isTemplate ? label.includes(word) : label.startsWith(word) || label.split(".").at(-1)?.startsWith(word);
  const found = offers.filter(({ label }) => matches(label.toLowerCase()));
  // A name that is written out needs no completion, and Enter after it must begin a line.
  if (!isTemplate && !context.explicit && found.some(({ label }) => label.toLowerCase() === word)) return null;
  const options = found.map(
    ({ label, detail, spell }): Completion => ({
      label,
      detail,
      apply: (view, _, start, end) => {
        const closing = isTemplate && /^\s*\}\}/.exec(view.state.sliceDoc(end, end + 8));
        view.dispatch(insertCompletionText(view.state, spell(), start, end + (closing ? closing[0].length : 0)));
      },
    }),
  );
  return { from, options, filter: false };
}

/** Left to replace coloured text, Chromium keeps the colour in a style attribute, which the page's policy refuses. */
function typeOverSelection({ inputType, data, cancelable }: InputEvent, view: EditorView) {
  const { state } = view;
  const { from, to, empty } = state.selection.main;
  if (inputType !== "insertText" || !data || !cancelable || empty) return false;
  const typed = () => state.update(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  // A bracket or a quote encloses the selection instead.
  if (!state.facet(EditorView.inputHandler).some((handle) => handle(view, from, to, data, typed)))
    view.dispatch(typed());
  return true;
}

export default function CodeEditor({ label, value, language, isExpression, offers = [], ref, ...on }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(undefined);
  const latest = useEffectEvent(() => ({ value, offers, ...on }));

  useLayoutEffect(() => {
    // The page's policy allows no style element, and in a shadow root CodeMirror needs none.
    const root = host.current?.shadowRoot ?? host.current?.attachShadow({ mode: "open" });
    const autocomplete = (context: CompletionContext) => complete(context, latest().offers, isExpression);
    const completions = [{ autocomplete }];
    view.current = new EditorView({
      root,
      parent: root,
      doc: latest().value,
      selection: { anchor: EditorState.create().toText(latest().value).length },
      extensions: [
        LANGUAGES[language](),
        isExpression ? [] : [lineNumbers(), indentOnInput(), keymap.of([indentWithTab])],
        [history(), closeBrackets(), bracketMatching(), autocompletion({ icons: false }), EditorView.lineWrapping],
        keymap.of([...closeBracketsKeymap, ...defaultKeymap, ...historyKeymap]),
        [THEME, syntaxHighlighting(COLOURS)],
        EditorState.languageData.of(() => completions),
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
        EditorView.domEventObservers({ blur: () => latest().onBlur?.() }),
        EditorView.updateListener.of(({ docChanged, transactions, state }) => {
          if (docChanged && !transactions.some((one) => one.annotation(Transaction.remote)))
            latest().onChange(state.doc.toString());
        }),
      ],
    });
    return () => view.current?.destroy();
  }, [label, language, isExpression]);

  useLayoutEffect(() => {
    const state = view.current?.state;
    if (!state || state.doc.eq(state.toText(value))) return;
    view.current?.dispatch({
      changes: { from: 0, to: state.doc.length, insert: value },
      annotations: [Transaction.remote.of(true), Transaction.addToHistory.of(false)],
    });
  }, [value]);

  useImperativeHandle(ref, () => ({
    insert(text) {
      view.current?.dispatch(view.current.state.replaceSelection(text));
      view.current?.focus();
    },
  }));
  return <div ref={host} className="code-editor" data-expression={isExpression} />;
}
