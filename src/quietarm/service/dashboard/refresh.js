// Brings the page up to date in place, so that focus, scrolling and open sections stay.
function update(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  // A child with an id is found wherever it is. Any other is matched by its place.
  let next = shown.firstChild;
  const drop = () => { const gone = next; next = next.nextSibling; gone.remove(); };
  for (const child of [...fresh.childNodes]) {
    const kept = child.id && [...shown.children].find((each) => each.id === child.id);
    while (kept && next && next !== kept) drop();
    if (next && next.nodeName === child.nodeName && next.id === child.id) {
      update(next, child);
      next = next.nextSibling;
    } else {
      shown.insertBefore(child, next);
    }
  }
  while (next) drop();
}

const height = (element) => element.getBoundingClientRect().top;
const inView = (element) => height(element) > 0 && height(element) < innerHeight;

async function refresh() {
  try {
    const options = { signal: AbortSignal.timeout(60000) };
    const reply = await fetch(location.origin + location.pathname, options);
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").body;
    // What is being read stays where it is, though something above it comes or goes.
    const read = [document.activeElement, ...document.querySelectorAll("main [id]")].find(inView);
    const before = scrollY && read && height(read);
    update(document.body, fresh);
    if (before && read.isConnected) scrollBy(0, height(read) - before);
  } catch {
    document.getElementById("stale").hidden = false;
  }
  setTimeout(refresh, 30000);
}

setTimeout(refresh, 30000);
