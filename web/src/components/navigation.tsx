// Controls that choose what a view shows. They keep their state in the address.
import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { whole } from "../format";
import { live } from "../live";
import { option, withOptions } from "../route";

const TYPING_PAUSE_MS = 200;

/** A switch that sets an option of the view. The choice with an empty value is the default. */
export function Choice(props: { name: string; label: string; of: Record<string, string> }) {
  return (
    <nav class="choice" aria-label={props.label}>
      {Object.entries(props.of).map(([text, value]) => (
        <a
          href={withOptions({ [props.name]: value, page: "" })}
          aria-current={option(props.name) === value}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** A drop-down list that sets an option of the view. `of` has pairs of a value and its text. */
export function Filter(props: { name: string; label: string; of: string[][] }) {
  const chosen = option(props.name);
  const isListed = props.of.some(([value]) => value === chosen);
  const id = `filter-${props.name}`;
  return (
    <div class="filter">
      <label for={id}>{props.label}</label>
      <select
        id={id}
        value={chosen}
        onChange={({ currentTarget }) =>
          location.assign(withOptions({ [props.name]: currentTarget.value, page: "" }))
        }
      >
        {[...props.of, ...(isListed ? [] : [[chosen]])].map(([value, text = value]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

/** A search box that sets an option of the view. The view is redrawn when the typing pauses. */
export function Search(props: { name: string; label: string; placeholder: string }) {
  const timer = useRef(0);
  const search = (words: string) => {
    history.replaceState(null, "", withOptions({ [props.name]: words, page: "" }));
    clearTimeout(timer.current);
    timer.current = setTimeout(live.onChange, TYPING_PAUSE_MS);
  };
  return (
    <input
      type="search"
      aria-label={props.label}
      placeholder={props.placeholder}
      value={option(props.name)}
      onInput={(event) => search(event.currentTarget.value)}
    />
  );
}

/** Returns the number of the page that the address asks for, from 1. */
export function chosenPage(name = "page"): number {
  return Math.min(1e9, Math.max(1, Math.floor(Number(option(name))) || 1));
}

/** The links to the previous and the next page of a list. */
export function Pages({ name = "page", count }: { name?: string; count: number }) {
  const page = Math.min(count, chosenPage(name));
  if (count < 2) return null;
  return (
    <nav class="pages" aria-label={name === "page" ? "Pages" : `Pages of ${name}`}>
      {page > 1 && <a href={withOptions({ [name]: page - 1 })}>Previous</a>}
      <span>
        Page {whole(page)} of {whole(count)}
      </span>
      {page < count && <a href={withOptions({ [name]: page + 1 })}>Next</a>}
    </nav>
  );
}

/** Shows a long list one page at a time. A view's second list needs a `name` in the address. */
export function Paged<T>(props: {
  items: T[];
  size: number;
  name?: string;
  children: (items: T[]) => ComponentChildren;
}) {
  const count = Math.ceil(props.items.length / props.size);
  const page = Math.max(1, Math.min(count, chosenPage(props.name)));
  return (
    <>
      {props.children(props.items.slice((page - 1) * props.size, page * props.size))}
      <Pages name={props.name} count={count} />
    </>
  );
}
