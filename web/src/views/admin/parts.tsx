// Parts that the forms and tables of the administration page share.
import { fieldError, request } from "../../api";
import { Failure } from "../../components/basics";
import { textOf } from "../../components/Field";
import { useAction } from "../../data";

/** Parses a field that may be empty, and blames that field if it cannot be parsed. */
export function parsed<T>(form: FormData, name: string, parse: (text: string) => T): T | null {
  try {
    return textOf(form, name) ? parse(textOf(form, name)) : null;
  } catch (error) {
    throw fieldError(name, (error as Error).message);
  }
}

/** A secret that the daemon will not show again. */
export function Secret({ of, text }: { of: string; text: string }) {
  return (
    <div class="notice good" role="status">
      <p>This is the secret of {of}. Copy it now, since it is shown only once.</p>
      <code class="secret">{text}</code>
    </div>
  );
}

/** A button that deletes an API path, once the user has confirmed that. */
export function Remove(props: { verb: string; what: string; path: string; onDone: () => void }) {
  const { problem, run } = useAction();
  const remove = async () => {
    if (!confirm(`${props.verb} ${props.what}? That cannot be undone.`)) return;
    await request(props.path, { method: "DELETE" });
    props.onDone();
  };
  return (
    <>
      <button type="button" aria-label={`${props.verb} ${props.what}`} onClick={() => run(remove)}>
        {props.verb}
      </button>
      <Failure problem={problem} />
    </>
  );
}
