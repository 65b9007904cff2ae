import { type JSX, useEffect } from "react";
import { href, useParam } from "../../address.ts";
import { list, listSubscriptions, type Topic } from "../../api/deployment.ts";
import { useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { Select } from "../../ui/forms.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { Watch } from "./watch.tsx";

export function Tail(): JSX.Element {
  const { system } = useSession();
  const [topic, setTopic] = useParam("topic");
  const load = useLoad(["topic names"], async (signal) =>
    system
      ? (await list<Topic>("topics", signal)).map(({ name }) => name)
      : (await listSubscriptions(signal)).map((it) => it.topic),
  );
  const first = load.data?.[0];
  useEffect(() => {
    if (!topic && first) setTopic(first, { replace: true });
  });
  const topics = [...new Set([...(load.data ?? []), topic])];
  return (
    <Page
      title="Live tail"
      about="A topic's new rows, the latest first. Watching consumes nobody's messages."
      actions={
        topic && (
          <Select isInline label="Topic" value={topic} options={topics} onChange={setTopic} />
        )
      }
    >
      {topic ? (
        <Watch key={topic} topic={topic} />
      ) : (
        <Card>
          <Loaded
            load={load}
            empty={
              <Empty title="No topic to watch yet">
                {system ? (
                  <>
                    Make one under <a href={href("/topics")}>Topics</a>.
                  </>
                ) : (
                  "Those that you subscribe to are offered here."
                )}
              </Empty>
            }
          >
            {() => null}
          </Loaded>
        </Card>
      )}
    </Page>
  );
}
