import {
  acceptCompletion,
  autocompletion,
  type CompletionSource,
  closeCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Compartment, type Extension } from "@codemirror/state";
import { drawSelection, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import {
  type JSX,
  type Ref,
  useEffectEvent,
  useImperativeHandle,
  useLayoutEffect,
  useRef,
} from "react";
import { flushSync } from "react-dom";
import { DATA_TYPES, type Model } from "../../../core/tablet.ts";
import type { Completions } from "./completion.ts";
import type { Span } from "./run.ts";
import { keywordsIn } from "./words.ts";

const EXAMPLES: Readonly<Record<Model, string>> = {
  tree: "SELECT * FROM root.farm.p1 LIMIT 100",
  table: "SELECT * FROM farm.pumps LIMIT 100",
};

const HIGHLIGHTS = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName], color: "var(--accent)", fontWeight: "600" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const THEME = EditorView.theme({
  "&": { maxHeight: "40vh", font: "inherit" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "inherit" },
  ".cm-content": { minHeight: "112px", padding: "10px 0" },
  ".cm-cursor": { borderColor: "var(--text)" },
  ".cm-gutters": { border: "0", background: "transparent", color: "var(--muted)" },
  ".cm-lineNumbers .cm-gutterElement": { padding: "0 8px 0 12px" },
  ".cm-placeholder": { color: "var(--muted)" },
  "& .cm-selectionBackground, &.cm-focused > .cm-scroller > .cm-selectionLayer .cm-selectionBackground":
    {
      background: "color-mix(in srgb, var(--accent) 22%, transparent)",
    },
  ".cm-lintRange-error": {
    background: "color-mix(in srgb, var(--bad) 12%, transparent)",
    borderBottom: "2px solid var(--bad)",
  },
  ".cm-tooltip": {
    border: "1px solid var(--line-strong)",
    borderRadius: "var(--radius)",
    background: "var(--surface)",
    boxShadow: "var(--shadow)",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": {
    maxHeight: "15em",
    padding: "3px",
    font: "inherit",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 8px", borderRadius: "4px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--accent-soft)",
    color: "var(--text)",
  },
  ".cm-completionDetail": { marginLeft: "1.5em", color: "var(--muted)", fontStyle: "normal" },
});

const language = new Compartment();

function languageOf(dialect: Model): Extension {
  const isTree = dialect === "tree";
  const spec = {
    keywords: keywordsIn(dialect).join(" ").toLowerCase(),
    types: DATA_TYPES.join(" ").toLowerCase(),
    identifierQuotes: isTree ? "`" : '"',
    doubleQuotedStrings: isTree,
  };
  return [SQLDialect.define(spec).language, placeholder(EXAMPLES[dialect])];
}

/** Left to itself, Chromium copies the replaced text's colour into a style, which the policy refuses. */
function typeOver({ inputType, data }: InputEvent, { state, dispatch }: EditorView): boolean {
  if (inputType !== "insertText" || data === null || state.selection.main.empty) return false;
  dispatch(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

export interface EditorHandle {
  selection(): Span;
  /** Moves the cursor there, and the focus with it. */
  select(span: Span): void;
}

interface EditorProps {
  readonly ref: Ref<EditorHandle>;
  readonly text: string;
  readonly dialect: Model;
  readonly fault: (Span & { readonly message: string }) | null;
  complete(text: string, cursor: number): Promise<Completions | null>;
  onChange(text: string): void;
  onRun(): void;
  onBlur(): void;
}

export function Editor(props: EditorProps): JSX.Element {
  const { ref, text, dialect, fault } = props;
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useEffectEvent(() => props);
  useLayoutEffect(() => {
    const element = host.current as HTMLElement;
    // In a document CodeMirror adds a style element, which the page's policy refuses.
    const root = element.shadowRoot ?? element.attachShadow({ mode: "open" });
    const source: CompletionSource = (context) =>
      context.explicit || context.matchBefore(/[\w.`"]$/)
        ? latest().complete(context.state.doc.toString(), context.pos)
        : null;
    const run = (within: EditorView): boolean => {
      closeCompletion(within);
      latest().onRun();
      return true;
    };
    const made = new EditorView({
      root,
      parent: root,
      extensions: [
        keymap.of([
          { key: "Mod-Enter", run },
          { key: "Ctrl-Enter", run },
          // With no completion open, Tab leaves the editor.
          { key: "Tab", run: acceptCompletion },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        language.of([]),
        autocompletion({ override: [source], icons: false }),
        [history(), lineNumbers(), drawSelection(), bracketMatching(), EditorView.lineWrapping],
        [THEME, syntaxHighlighting(HIGHLIGHTS)],
        EditorView.contentAttributes.of({ "aria-label": "Statement", tabindex: "0" }),
        EditorView.domEventHandlers({ blur: () => latest().onBlur(), beforeinput: typeOver }),
        EditorView.updateListener.of(({ docChanged, state }) => {
          const now = docChanged ? state.doc.toString() : latest().text;
          // At once, so that a Ctrl+Enter on the heels of a letter runs the text with that letter.
          if (now !== latest().text) flushSync(() => latest().onChange(now));
        }),
      ],
    });
    view.current = made;
    // On a phone, the keyboard would cover the page.
    if (matchMedia("(pointer: fine)").matches) made.focus();
    return () => made.destroy();
  }, []);
  useLayoutEffect(
    () => view.current?.dispatch({ effects: language.reconfigure(languageOf(dialect)) }),
    [dialect],
  );
  useLayoutEffect(() => {
    const { state, dispatch } = view.current as EditorView;
    if (state.doc.toString() === text) return;
    const doc = state.toText(text);
    dispatch({
      changes: { from: 0, to: state.doc.length, insert: doc },
      selection: { anchor: doc.length },
    });
  }, [text]);
  useLayoutEffect(() => {
    const { state, dispatch } = view.current as EditorView;
    dispatch(setDiagnostics(state, fault ? [{ ...fault, severity: "error" }] : []));
    if (fault) dispatch({ effects: EditorView.scrollIntoView(fault.from) });
  }, [fault]);
  useImperativeHandle(ref, () => ({
    selection: () => (view.current as EditorView).state.selection.main,
    select({ from, to }) {
      view.current?.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
      view.current?.focus();
    },
  }));
  return <div className="editor" ref={host} />;
}
