/**
 * Which kernel connections are this browser tab's. Every tab that shows a notebook hears its kernel,
 * but only the one that ran a cell may read or change the notebook for it. A reload, or opening the
 * notebook again, makes a new connection, which takes over from the old.
 */
const KEY = 'jupyter-agent:connections';

/** The path of each connection's notebook, by the connection's id. */
export const connections = new Map(
  JSON.parse(sessionStorage.getItem(KEY) ?? '[]') as [string, string][]
);

// They are stored only while the page is away, since a duplicated tab gets a copy of the storage.
sessionStorage.removeItem(KEY);
window.addEventListener('pagehide', () => {
  sessionStorage.setItem(KEY, JSON.stringify([...connections].slice(-200)));
});
