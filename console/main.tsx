import { type JSX, render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { messageOf } from "../core/errors.ts";
import { type Session, SessionContext } from "./api.ts";
import { href, usePlace } from "./hooks.ts";
import { Login } from "./login.tsx";
import { Access } from "./pages/access.tsx";
import { Discovery } from "./pages/discovery.tsx";
import { Overview } from "./pages/overview.tsx";
import { Pipes } from "./pages/pipes.tsx";
import { Rejections } from "./pages/rejections.tsx";
import { Schema } from "./pages/schema.tsx";
import { Sql } from "./pages/sql.tsx";
import { Subscriptions } from "./pages/subscriptions.tsx";
import { Tail } from "./pages/tail.tsx";
import { Alert, Logo } from "./ui/layout.tsx";

const PAGES = [
  { id: "", title: "Overview", View: Overview },
  { id: "pipes", title: "Pipes", View: Pipes, needsSystem: true },
  { id: "subscriptions", title: "Topics and groups", View: Subscriptions },
  { id: "discovery", title: "Discovery", View: Discovery, needsSystem: true },
  { id: "schema", title: "Schema", View: Schema },
  { id: "sql", title: "SQL", View: Sql },
  { id: "tail", title: "Live tail", View: Tail },
  { id: "rejections", title: "Refused writes", View: Rejections },
  { id: "access", title: "Users and tokens", View: Access },
];

/** A page that breaks leaves the navigation working. */
function Guarded({ View }: { View: () => JSX.Element }): JSX.Element {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  return error ? <Alert error={`This page failed: ${messageOf(error)}`} /> : <View />;
}

function Shell({ session, onLogOut }: { session: Session; onLogOut: () => void }): JSX.Element {
  const { page } = usePlace();
  const current = PAGES.find(({ id }) => id === page) ?? PAGES[0];
  useEffect(() => {
    document.title = `${current.title} · Headrace`;
    // As after a real navigation, the keyboard and screen readers start from the new page.
    document.querySelector("h1")?.focus();
  }, [current]);
  return (
    <div class="shell">
      <header class="side">
        <Logo />
        <nav aria-label="Pages">
          {PAGES.filter((it) => session.system || !it.needsSystem).map((it) => (
            <a key={it.id} href={href(it.id)} aria-current={it === current ? "page" : undefined}>
              {it.title}
            </a>
          ))}
        </nav>
        <div class="account">
          <span>
            {session.user} <span class="muted">· v{session.version}</span>
          </span>
          <button type="button" onClick={onLogOut}>
            Log out
          </button>
        </div>
      </header>
      <main>
        <SessionContext.Provider value={session}>
          <Guarded key={current.id} View={current.View} />
        </SessionContext.Provider>
      </main>
    </div>
  );
}

function App(): JSX.Element {
  const [{ session, notice }, setState] = useState<{ session?: Session; notice?: string }>({});
  if (session) return <Shell session={session} onLogOut={() => setState({})} />;
  return (
    <Login
      notice={notice}
      onLogin={(session) => setState({ session })}
      onExpired={() => setState({ notice: "Your credentials are no longer valid. Log in again." })}
    />
  );
}

render(<App />, document.getElementById("app") as HTMLElement);
