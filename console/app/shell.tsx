import { type JSX, useEffect, useRef, useState } from "react";
import { Route, Switch, useLocation } from "wouter";
import { href } from "../address.ts";
import { unreachableSince } from "../api/client.ts";
import { refresh } from "../api/load.ts";
import { logOut, useSession } from "../api/session.ts";
import { useStore } from "../store.ts";
import { ActionButton, Button } from "../ui/button.tsx";
import { Icon } from "../ui/icon.tsx";
import { focusHeading, Moment, Notice, Page } from "../ui/layout.tsx";
import { Empty } from "../ui/states.tsx";
import { Toasts } from "../ui/toasts.tsx";
import { Boundary } from "./boundary.tsx";
import { Logo } from "./logo.tsx";
import { MENU, PAGES } from "./pages.ts";
import { ZoneChoice } from "./zone-choice.tsx";

function Menu({ current, onChoose }: { current: string; onChoose: () => void }): JSX.Element {
  const { system } = useSession();
  return (
    <nav aria-label="Pages">
      {MENU.map(({ heading, pages }) => (
        <div key={heading ?? ""}>
          {heading && <p>{heading}</p>}
          {pages
            .filter(({ needsSystem }) => system || !needsSystem)
            .map(({ path, title, icon }) => (
              <a
                key={path}
                href={href(path)}
                aria-current={[path, `${path}/view`].includes(current) ? "page" : undefined}
                onClick={onChoose}
              >
                <Icon name={icon} />
                {title}
              </a>
            ))}
        </div>
      ))}
    </nav>
  );
}

function Outage(): JSX.Element | null {
  const since = useStore(unreachableSince);
  const wasUnreachable = useRef(false);
  useEffect(() => {
    if (wasUnreachable.current && since === null) void refresh();
    wasUnreachable.current = since !== null;
  }, [since]);
  if (since === null) return null;
  return (
    <Notice tone="bad">
      <strong>The service cannot be reached</strong> since <Moment at={since} />. The console keeps
      trying.
    </Notice>
  );
}

/** A control may leave under the keyboard, with a row that was dropped. The page then goes on from its heading. */
function rescueFocus(): () => void {
  let focused: Element | null = null;
  const note = (): void => {
    focused = document.activeElement;
  };
  const observer = new MutationObserver(() => {
    if (focused?.isConnected === false && document.activeElement === document.body) focusHeading();
  });
  addEventListener("focusin", note);
  observer.observe(document.body, { childList: true, subtree: true });
  return () => {
    removeEventListener("focusin", note);
    observer.disconnect();
  };
}

function Content(): JSX.Element {
  useEffect(() => {
    // A page may have put the focus somewhere better, such as in its editor.
    if (!document.querySelector("main")?.contains(document.activeElement)) focusHeading();
    scrollTo(0, 0);
  }, []);
  return (
    <Switch>
      {PAGES.flatMap(({ path, View, ItemView }) => [
        <Route key={path} path={path} component={View as () => JSX.Element} />,
        ItemView && (
          <Route
            key={`${path}/view`}
            path={`${path}/view`}
            component={ItemView as () => JSX.Element}
          />
        ),
      ])}
      <Route>
        <Page title="No such page">
          <Empty title="This address names no page">
            Go to the <a href={href("/")}>Overview</a>.
          </Empty>
        </Page>
      </Route>
    </Switch>
  );
}

export function Shell(): JSX.Element {
  const { user, version } = useSession();
  const [path] = useLocation();
  const [isMenuOpen, setMenuOpen] = useState(false);
  useEffect(rescueFocus, []);
  return (
    <div className="shell">
      <header className={isMenuOpen ? "side open" : "side"}>
        <button type="button" className="skip" onClick={focusHeading}>
          Skip to the page
        </button>
        <Logo />
        <Button
          className="menu-button"
          icon="menu"
          aria-expanded={isMenuOpen}
          onClick={() => setMenuOpen(!isMenuOpen)}
        >
          Menu
        </Button>
        <Menu current={path} onChoose={() => setMenuOpen(false)} />
        <div className="zone">
          <ZoneChoice />
        </div>
        <div className="account">
          <span>
            <strong>{user}</strong>
            <small>Version {version}</small>
          </span>
          <ActionButton action={async () => void (await logOut())}>Log out</ActionButton>
        </div>
      </header>
      <main>
        <Outage />
        <Boundary key={path}>
          <Content />
        </Boundary>
      </main>
      <Toasts />
    </div>
  );
}
