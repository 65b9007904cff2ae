import type { JSX } from "react";
import { useState } from "react";
import { MASK } from "../../../core/attributes/mask.ts";
import type { Model } from "../../../core/tablet.ts";
import { type Attributes, DIALECTS, names, type Pipe, pipePath, useSession } from "../api.ts";
import { ownEntries } from "../format.ts";
import { useLoad } from "../hooks.ts";
import {
  AttributeEditor,
  attributesOf,
  type Entries,
  Preview,
  SELECT_ALL,
} from "../ui/attributes.tsx";
import { Field, Form, Select, type Submit } from "../ui/forms.tsx";

const SECTIONS = ["source", "processor", "sink"] as const;
type Sections = Record<(typeof SECTIONS)[number], Entries>;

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
  sinkChoice?: JSX.Element;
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

/** A pipe as the service answers a change. */
export interface Changed {
  readonly warnings?: readonly string[];
}

export function NewPipe({ onDone }: { onDone: (reply: Changed) => void }): JSX.Element {
  const { client } = useSession();
  const [dialect, setDialect] = useState<Model>("tree");
  const [sink, setSink] = useState(FIRST_SINK);
  const [sections, setSections] = useState<Sections>({
    source: SELECT_ALL.tree,
    processor: [],
    sink: suggested(FIRST_SINK),
  });
  const plugins = useLoad(() => names(client, "tree", "SHOW PIPEPLUGINS")).data ?? [FIRST_SINK];
  const sinks = plugins.map((name) => name.toLowerCase()).filter((name) => name.endsWith("-sink"));
  const create: Submit = async (field) =>
    onDone(
      await client.request("POST", "/v1/pipes", {
        name: field("name"),
        source: { ...attributesOf(sections.source), "__system.sql-dialect": dialect },
        processor: attributesOf(sections.processor),
        sink: { sink, ...attributesOf(sections.sink) },
      }),
    );
  const chooseDialect = (chosen: Model): void => {
    setDialect(chosen);
    setSections({ ...sections, source: SELECT_ALL[chosen] });
  };
  const chooseSink = (chosen: string): void => {
    setSink(chosen);
    setSections({ ...sections, sink: suggested(chosen) });
  };
  return (
    <Form verb="Create pipe" onSubmit={create}>
      <div className="row">
        <Field label="Name" name="name" />
        <Select label="Dialect" value={dialect} options={DIALECTS} onChange={chooseDialect} />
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

export function AlterPipe(props: { pipe: Pipe; onDone: (reply: Changed) => void }): JSX.Element {
  const { client } = useSession();
  // Changes are told from the pipe as it was shown, whatever a refresh has brought since.
  const [pipe] = useState(props.pipe);
  const [sections, setSections] = useState<Sections>({
    source: ownEntries(pipe.source),
    processor: ownEntries(pipe.processor),
    sink: ownEntries(pipe.sink),
  });
  const alter: Submit = async () =>
    props.onDone(await client.request("PATCH", pipePath(pipe), alteration(pipe, sections)));
  return (
    <Form verb="Save changes" onSubmit={alter}>
      <Editors dialect={pipe.dialect} sections={sections} onChange={setSections} />
    </Form>
  );
}
