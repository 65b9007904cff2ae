import { type JSX, type ReactNode, useState } from "react";
import type { Attributes } from "../../../core/attributes/keys.ts";
import { MASK } from "../../../core/attributes/mask.ts";
import type { Model } from "../../../core/tablet.ts";
import { client, names } from "../../api/client.ts";
import { type Pipe, pipeRoute } from "../../api/deployment.ts";
import { useLoad } from "../../api/load.ts";
import {
  AttributeEditor,
  attributesOf,
  type Entries,
  ownEntries,
  SELECT_ALL,
} from "../../delivery/attributes.tsx";
import { Preview } from "../../delivery/preview.tsx";
import { Field, Form, Select, type Submit } from "../../ui/forms.tsx";

const SECTIONS = ["source", "processor", "sink"] as const;
type Sections = Record<(typeof SECTIONS)[number], Entries>;

const SOURCES: Record<Model | "both", Entries> = {
  ...SELECT_ALL,
  both: [["mode.double-living", "true"], ...SELECT_ALL.tree, ...SELECT_ALL.table],
};

const FIRST_SINK = "http-sink";
const SUGGESTED_KEYS: Record<string, readonly string[]> = {
  "http-sink": ["url", "secret"],
  "headrace-sink": ["url", "user", "password"],
  "iotdb-thrift-sink": ["node-urls", "user", "password"],
  "r2-sink": ["binding", "prefix", "format"],
};

function suggested(sink: string): Entries {
  return (SUGGESTED_KEYS[sink] ?? []).map((key) => [key, ""]);
}

function Editors(props: {
  dialect: Model;
  sections: Sections;
  onChange: (sections: Sections) => void;
  sinkChoice?: ReactNode;
}): JSX.Element {
  const { dialect, sections, onChange } = props;
  const editor = (section: keyof Sections, title: string): JSX.Element => (
    <AttributeEditor
      section={title}
      entries={sections[section]}
      onChange={(entries) => onChange({ ...sections, [section]: entries })}
    />
  );
  return (
    <>
      {editor("source", "Source")}
      <Preview kind="pipe" dialect={dialect} entries={sections.source} />
      {editor("processor", "Processor")}
      {props.sinkChoice}
      {editor("sink", "Sink")}
    </>
  );
}

export function NewPipe(): JSX.Element {
  const [choice, setChoice] = useState<keyof typeof SOURCES>("tree");
  const [sink, setSink] = useState(FIRST_SINK);
  const [sections, setSections] = useState<Sections>({
    source: SOURCES.tree,
    processor: [],
    sink: suggested(FIRST_SINK),
  });
  const plugins = useLoad(["plugins"], (signal) => names("tree", "SHOW PIPEPLUGINS", signal));
  const sinks = (plugins.data ?? Object.keys(SUGGESTED_KEYS))
    .map((name) => name.toLowerCase())
    .filter((name) => name.endsWith("-sink"));
  const dialect = choice === "both" ? "tree" : choice;
  const create: Submit = async (field) => {
    const name = field("name").trim();
    const { warnings } = await client.request<{ warnings?: string[] }>("POST", "/v1/pipes", {
      name,
      source: { ...attributesOf(sections.source), "__system.sql-dialect": dialect },
      processor: attributesOf(sections.processor),
      sink: { sink, ...attributesOf(sections.sink) },
    });
    return { done: `Created the pipe ${name}.`, warnings };
  };
  const chooseDialect = (chosen: typeof choice): void => {
    setChoice(chosen);
    setSections({ ...sections, source: SOURCES[chosen] });
  };
  const chooseSink = (chosen: string): void => {
    setSink(chosen);
    setSections({ ...sections, sink: suggested(chosen) });
  };
  return (
    <Form verb="Create pipe" onSubmit={create}>
      <div className="row">
        <Field label="Name" name="name" />
        <Select
          label="Dialect"
          value={choice}
          options={["tree", "table", { value: "both", title: "both (double-living)" }]}
          onChange={chooseDialect}
        />
      </div>
      <Editors
        dialect={dialect}
        sections={sections}
        onChange={setSections}
        sinkChoice={<Select label="Send to" value={sink} options={sinks} onChange={chooseSink} />}
      />
    </Form>
  );
}

/** The page knows secrets only as their mask, so it sends just what changed wherever it can. */
function alteration(pipe: Pipe, sections: Sections): unknown {
  const body: Partial<Record<keyof Sections, Attributes>> = {};
  const replace: string[] = [];
  for (const section of SECTIONS) {
    const before = pipe[section];
    const after = attributesOf(sections[section], before);
    const isReplaced = ownEntries(before).some(([key]) => !Object.hasOwn(after, key));
    const sent = Object.entries(after).filter(
      ([key, value]) => isReplaced || before[key] !== value,
    );
    const [masked] = sent.find(([, value]) => value.includes(MASK)) ?? [];
    if (masked) throw new Error(`This change sets "${masked}" anew, so type its secret again.`);
    if (isReplaced) replace.push(section);
    if (sent.length > 0) body[section] = Object.fromEntries(sent);
  }
  return { ...body, replace };
}

export function AlterPipe(props: { pipe: Pipe }): JSX.Element {
  // Changes are told from the pipe as it was shown, whatever a refresh has brought since.
  const [pipe] = useState(props.pipe);
  const [sections, setSections] = useState<Sections>({
    source: ownEntries(pipe.source),
    processor: ownEntries(pipe.processor),
    sink: ownEntries(pipe.sink),
  });
  const alter: Submit = async () => {
    const body = alteration(pipe, sections);
    const { warnings } = await client.request<{ warnings?: string[] }>(
      "PATCH",
      pipeRoute(pipe),
      body,
    );
    return { done: `Altered the ${pipe.dialect} pipe ${pipe.name}.`, warnings };
  };
  return (
    <Form verb="Save changes" onSubmit={alter}>
      <Editors dialect={pipe.dialect} sections={sections} onChange={setSections} />
    </Form>
  );
}
