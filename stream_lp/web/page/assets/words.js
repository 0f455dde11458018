// How ids, numbers and scorers read.

import { html } from "./dom.js";

export const SCORERS = {
  event: "Rewards links that begin or go on, for the pair and through its common neighbours.",
  lcf: "Counts common neighbours, and favours those that both met lately.",
  blend: "The chance that the two interact in the next frame, learnt from past frames.",
};

export const colour = (method) => ({ "--colour": `var(--${method}, var(--muted))` });

/** An id, with the characters that would be invisible or reorder other text spelled out. */
export const spelled = (id) =>
  id.replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, (character) =>
    `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`);

export const name = (id) => html("bdi", { class: "id", title: spelled(id) }, spelled(id));

export const whole = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);

export function score(value, scorer) {
  const number = scorer === "blend" ? 100 * value : value;
  const size = Math.abs(number);
  const digits = size >= 1e9 || (size > 0 && size < 1e-4) ? number.toExponential(2)
    : size >= 1000 || size === 0 ? whole(Math.round(number))
    : number.toPrecision(4);
  return digits.replace(/^-/, "−") + (scorer === "blend" ? "%" : "");
}

export const time = (iso) =>
  iso.replace("T00:00:00Z", "").replace(/(:00)?Z$/, " UTC").replace("T", " ");

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
