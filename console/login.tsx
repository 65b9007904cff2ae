import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type ClientOptions, Headrace } from "../clients/typescript/index.ts";
import type { Identity, Session } from "./api.ts";
import { Field, Form, type Submit } from "./ui/forms.tsx";
import { Alert, Logo } from "./ui/layout.tsx";

interface LoginProps {
  notice?: string;
  onLogin(session: Session): void;
  /** The credentials have stopped working. */
  onExpired(): void;
}

/** The credentials live in the client alone, so closing or reloading the tab forgets them. */
export function Login({ notice, onLogin, onExpired }: LoginProps): JSX.Element {
  const [byToken, setByToken] = useState(false);
  const logIn: Submit = async (field) => {
    const credentials = byToken
      ? { token: field("token").trim() }
      : { user: field("user"), password: field("password") };
    // Pages refresh by themselves, so a failure is shown at once instead of being retried.
    const options: ClientOptions = { url: location.origin, retryMs: 0, ...credentials };
    const identity = await new Headrace(options).request<Identity>("GET", "/v1/session");
    const watched: ClientOptions["fetch"] = async (url, init) => {
      const response = await fetch(url, { ...init, cache: "no-store" });
      if (response.status === 401) onExpired();
      return response;
    };
    onLogin({ ...identity, client: new Headrace({ ...options, fetch: watched }) });
  };
  return (
    <main class="login">
      <div class="card">
        <h1>
          <Logo />
        </h1>
        <Alert error={notice} />
        <Form verb="Log in" onSubmit={logIn}>
          {byToken ? (
            <Field label="Token" name="token" type="password" autocomplete="off" />
          ) : (
            <>
              <Field label="User" name="user" initial="root" autocomplete="username" />
              <Field
                label="Password"
                name="password"
                type="password"
                autocomplete="current-password"
              />
            </>
          )}
        </Form>
        <button type="button" class="link" onClick={() => setByToken(!byToken)}>
          Use a {byToken ? "password" : "token"} instead
        </button>
      </div>
    </main>
  );
}
