import { type JSX, useState } from "react";
import type { Model } from "../../../core/tablet.ts";
import { quoteString } from "../../../formats/sql/print.ts";
import { client, DIALECTS } from "../../api/client.ts";
import { useLoad } from "../../api/load.ts";
import { Field, Form, Select, type Submit } from "../../ui/forms.tsx";
import { Card, Notice } from "../../ui/layout.tsx";
import { List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";

const EXAMPLES = {
  tree: ["READ_DATA, WRITE_DATA", "root.farm.**"],
  table: ["SELECT, INSERT", "DATABASE farm"],
};

export function Privileges({ user, canChange }: { user: string; canChange: boolean }): JSX.Element {
  const [dialect, setDialect] = useState<Model>("tree");
  const [verb, setVerb] = useState<"Grant" | "Revoke">("Grant");
  const [done, setDone] = useState("");
  const grantee = `USER ${quoteString(user)}`;
  const load = useLoad(["privileges", user, dialect], (signal) =>
    client.sql(`LIST PRIVILEGES OF ${grantee}`, { dialect, signal }),
  );
  const change: Submit = async (field) => {
    setDone("");
    const what = [field("privileges"), field("scope") && `ON ${field("scope")}`].join(" ").trim();
    await client.sql(`${verb} ${what} ${verb === "Grant" ? "TO" : "FROM"} ${grantee}`, { dialect });
    // Told here, since the dialog stays open and hides the rest of the page.
    setDone(`${verb === "Grant" ? "Granted" : "Revoked"} ${what}.`);
  };
  return (
    <>
      <Select isInline label="Dialect" value={dialect} options={DIALECTS} onChange={setDialect} />
      <Card>
        <Loaded load={load}>
          {({ rows }) => (
            <List
              id="privileges"
              label="Privileges"
              columns={[
                { title: "Privilege", value: (row) => String(row[2]) },
                { title: "Scope", value: (row) => String(row[1]), kind: "code" },
                { title: "Through role", value: (row) => String(row[0]) },
                { title: "May pass on", value: (row) => (row[3] ? "yes" : "no") },
              ]}
              rows={rows}
              keyOf={String}
              empty={<Empty title={`No ${dialect} privileges`} />}
            />
          )}
        </Loaded>
      </Card>
      {done && <Notice tone="good">{done}</Notice>}
      {canChange && (
        <Form verb={verb} staysOpen onSubmit={change}>
          <div className="row">
            <Select label="Change" value={verb} options={["Grant", "Revoke"]} onChange={setVerb} />
            <Field label="Privileges" name="privileges" placeholder={EXAMPLES[dialect][0]} />
            <Field label="Scope" name="scope" placeholder={EXAMPLES[dialect][1]} required={false} />
          </div>
        </Form>
      )}
    </>
  );
}
