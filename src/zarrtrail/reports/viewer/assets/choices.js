// The user's choices, which stand in the address after `#`, and the requests to the server.

export const choices = () => new URLSearchParams(location.hash.slice(1));

function addressWith(changes) {
  const next = choices();
  for (const [key, value] of Object.entries(changes)) value === null ? next.delete(key) : next.set(key, value);
  return `#${next}`;
}

// Back returns to the field before, and not to each move of a slider.
export function choose(changes) {
  const isAnotherField = "store" in changes || "image" in changes;
  location[isAnotherField ? "assign" : "replace"](addressWith(changes));
}

// Puts into the address what is on the screen already.
export const note = (changes) => history.replaceState(null, "", addressWith(changes));

// The numbers of a choice such as "100,900", or null unless it has just so many.
export function numbers(key, count) {
  const found = (choices().get(key) ?? "").split(",").map(parseFloat);
  return found.length === count && found.every(Number.isFinite) ? found : null;
}

export async function request(address, signal) {
  const answer = await fetch(address, { signal }).catch(() => {
    throw new Error("The server does not answer. Check that zarrtrail serve and any ssh tunnel still run.");
  });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

export function address(name, query) {
  const given = Object.entries(query).filter(([, value]) => value !== null);
  return `${name}?${new URLSearchParams(given)}`;
}

export const ask = async (name, query = {}) => (await request(address(name, query))).json();
