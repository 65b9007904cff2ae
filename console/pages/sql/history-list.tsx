import { type JSX, useContext, useState } from "react";
import { href } from "../../address.ts";
import { useSession } from "../../api/session.ts";
import { Button } from "../../ui/button.tsx";
import { CloseContext, Search } from "../../ui/forms.tsx";
import { Moment, Tag } from "../../ui/layout.tsx";
import { Empty } from "../../ui/states.tsx";
import { loadHistory, saveHistory } from "./history.ts";

/** For a dialog. Choosing a statement puts it in the editor, and does not run it. */
export function HistoryList(): JSX.Element {
  const { user } = useSession();
  const close = useContext(CloseContext);
  const [history, setHistory] = useState(() => loadHistory(user));
  const [search, setSearch] = useState("");
  const found = history.filter(({ sql }) => sql.toLowerCase().includes(search.toLowerCase()));
  const clear = (): void => {
    saveHistory(user, []);
    setHistory([]);
  };
  return (
    <>
      <div className="toolbar">
        <Search label="Search the history" value={search} onChange={setSearch} />
        <Button onClick={clear}>Clear the history</Button>
      </div>
      {found.length === 0 && (
        <Empty
          title={history.length === 0 ? "The history is empty" : "Nothing matches the search"}
        />
      )}
      <ul className="history">
        {found.map(({ sql, dialect, database, ranAt }) => (
          <li key={`${dialect} ${database} ${sql}`}>
            <a href={href("/sql", { dialect, database, sql })} onClick={close ?? undefined}>
              <code>{sql}</code>
              <small>
                <Moment at={ranAt} />{" "}
                <Tag>{dialect === "table" && database ? `table: ${database}` : dialect}</Tag>
              </small>
            </a>
          </li>
        ))}
      </ul>
      <small>Kept in this browser only, and without anything that may hold a password.</small>
    </>
  );
}
