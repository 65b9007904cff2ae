import { Component, type ReactNode } from "react";
import { messageOf } from "../../core/errors.ts";
import { Button } from "../ui/button.tsx";
import { Notice, Page } from "../ui/layout.tsx";

interface State {
  readonly failure: string | null;
}

/** A page that breaks leaves the menu working. */
export class Boundary extends Component<{ children: ReactNode }, State> {
  override state: State = { failure: null };

  static getDerivedStateFromError(error: unknown): State {
    return { failure: messageOf(error) };
  }

  override render(): ReactNode {
    const { failure } = this.state;
    if (failure === null) return this.props.children;
    const retry = <Button onClick={() => this.setState({ failure: null })}>Try again</Button>;
    return (
      <Page title="This page failed">
        <Notice tone="bad" action={retry}>
          {failure}
        </Notice>
      </Page>
    );
  }
}
