import { type JSX, useState } from "react";
import { href, useChoice } from "../../address.ts";
import { client } from "../../api/client.ts";
import { useDatabases } from "../../api/databases.ts";
import { REFRESH_MS } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { ActionButton, Snippet } from "../../ui/button.tsx";
import { Card, Notice, Page, Tabs } from "../../ui/layout.tsx";
import { ImportCard } from "./import-card.tsx";
import { recipesFor, SENDERS } from "./snippets.ts";

function TokenStep(): JSX.Element {
  const [token, setToken] = useState<string>();
  const make = async (): Promise<undefined> => {
    const made = await client.request<{ token: string }>("POST", "/v1/tokens", {
      label: "First data",
    });
    setToken(made.token);
  };
  return (
    <li>
      <p>
        Put a token in the environment as <code>HEADRACE_TOKEN</code>. One made here has your own
        privileges, so give real devices <a href={href("/access")}>a user of their own</a>.
      </p>
      <ActionButton action={make}>{token ? "Make another token" : "Make a token"}</ActionButton>
      {token && <Snippet label="the token" text={`export HEADRACE_TOKEN='${token}'`} />}
      {token && <small>It is shown only this once.</small>}
    </li>
  );
}

function SendCard(): JSX.Element {
  const { precision } = useSession();
  const [sender] = useChoice("by", SENDERS);
  const { about, text } = recipesFor(location.origin, precision)[sender];
  return (
    <Card title="Send a first point" isPadded>
      <Tabs
        label="Send by"
        param="by"
        tabs={SENDERS.map((id) => ({ id, title: id }))}
        current={sender}
      />
      <ol className="steps">
        <TokenStep />
        <li>
          <p>{about}</p>
          <Snippet label={`the example for ${sender}`} text={text} />
        </li>
      </ol>
    </Card>
  );
}

/** Without a page around it, since an empty deployment's Overview shows it too. */
export function FirstData(): JSX.Element {
  return (
    <>
      <SendCard />
      <ImportCard />
    </>
  );
}

export function AddData(): JSX.Element {
  const demos = useDatabases({ everyMs: REFRESH_MS }).data?.filter(({ name }) =>
    /^(root\.)?demo$/.test(name),
  );
  return (
    <Page title="Add data" about="Send points from a device or a program, or import a file.">
      {demos?.map(({ name }) => (
        <Notice
          key={name}
          tone="good"
          action={
            <a className="button" href={href("/explore", { database: name })}>
              Explore {name}
            </a>
          }
        >
          The database <strong>{name}</strong>, which these examples write to, exists.
        </Notice>
      ))}
      <FirstData />
    </Page>
  );
}
