// Reads the part of a document that is in view, as a tree of roles and names.
// Controls and frames are left in `window.worldloom.elements`, where their `element` finds them.
(limit) => {
  const own = (window.worldloom ??= {});
  const elements = (own.elements = []);
  const table = (text) => new Map(text.trim().split(/\s+/).map((pair) => pair.split("=")));
  const TAGS = table(`button=button summary=button select=combobox textarea=textbox nav=navigation
    main=main form=form dialog=dialog tr=row li=listitem fieldset=group article=article
    h1=heading h2=heading h3=heading h4=heading h5=heading h6=heading`);
  const INPUTS = table(`button=button submit=button reset=button image=button color=button
    file=button checkbox=checkbox radio=radio range=slider number=spinbutton search=searchbox`);
  const CONTROLS = table(`link button checkbox radio switch slider spinbutton textbox searchbox
    combobox option tab menuitem menuitemcheckbox menuitemradio treeitem clickable`);
  const GROUPS = table("navigation main form dialog alert row listitem group article heading");
  const UNSEEN = table("script style noscript template title desc");
  const tidy = (text) => String(text ?? "").toWellFormed().replace(/\s+/g, " ").trim();

  const within = (box, clip) => {
    const [left, top] = [Math.max(box.left, clip.left), Math.max(box.top, clip.top)];
    const [right, bottom] = [Math.min(box.right, clip.right), Math.min(box.bottom, clip.bottom)];
    return right - left >= 2 && bottom - top >= 2 ? { left, top, right, bottom } : null;
  };
  const isShown = (element) =>
    element.checkVisibility({ opacityProperty: true, visibilityProperty: true }) &&
    element.getBoundingClientRect().width >= 2;

  // The first part of an element that is in view and under nothing else.
  const reachable = (element, clip) => {
    for (const rect of element.getClientRects()) {
      const box = within(rect, clip);
      const middle = box && [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
      const hit = middle && element.getRootNode().elementFromPoint(...middle);
      if (hit && (element.contains(hit) || hit.closest("label")?.control === element)) return box;
    }
    return null;
  };

  const roleOf = (element) => {
    const stated = element.getAttribute("role")?.trim().split(" ")[0];
    if (CONTROLS.has(stated) || GROUPS.has(stated)) return stated;
    if (element.localName === "a" && element.hasAttribute("href")) return "link";
    if (element.localName === "input") return INPUTS.get(element.type) ?? "textbox";
    if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
    return TAGS.get(element.localName);
  };

  const textOf = (node, except) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || node === except) return "";
    const { display } = getComputedStyle(node);
    if (display === "none" || node.ariaHidden === "true" || UNSEEN.has(node.localName)) return "";
    const inner = [...node.childNodes].map((child) => textOf(child, except)).join("");
    const text = node.ariaLabel || node.getAttribute("alt") || inner;
    return display === "inline" && node.localName !== "br" ? text : ` ${text} `;
  };

  const isField = (element) => element.matches("input, select, textarea");
  const nameOf = (element) => {
    const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    const namers = ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
    const names = [
      namers.map((namer) => textOf(namer)).join(" "),
      element.ariaLabel,
      [...(element.labels ?? [])].map((label) => textOf(label, element)).join(" "),
      element.matches("input:is([type=submit], [type=button], [type=reset])") && element.value,
      isField(element) || element.isContentEditable ? element.alt : textOf(element),
      element.title,
      element.placeholder,
    ];
    return (names.map((name) => tidy(name || "")).find(Boolean) ?? "").slice(0, 300);
  };

  const describe = (element, role) => {
    const item = { role, name: nameOf(element), states: [] };
    if (element.localName === "select") {
      item.value = [...element.selectedOptions].map((option) => tidy(option.label)).join(", ");
      item.options = [...element.options].slice(0, 60).map((option) => tidy(option.label));
    } else if (["textbox", "searchbox", "combobox", "spinbutton", "slider"].includes(role)) {
      const value = String(element.value ?? element.ariaValueNow ?? element.innerText ?? "");
      item.value = element.type === "password" ? "*".repeat(value.length) : value.slice(0, 2000);
    }
    const states = {
      checked: element.checked || element.ariaChecked === "true" || element.ariaPressed === "true",
      selected: element.ariaSelected === "true",
      expanded: element.ariaExpanded === "true" || element.matches("details[open] > summary"),
      disabled: element.matches(":disabled") || element.ariaDisabled === "true",
    };
    item.states = Object.keys(states).filter((state) => states[state]);
    return item;
  };

  const place = (item, element, box) => {
    const { left, top, right, bottom } = box;
    return { ...item, element: elements.push(element) - 1, box: [left, top, right, bottom] };
  };

  // Scripts make controls of any element. One that covers most of the window is a backdrop.
  const takesClicks = (element, style, around) => {
    const { width, height } = element.getBoundingClientRect();
    const isHandled = element.onclick || own.listening?.has(element);
    const isPointed = style.cursor === "pointer" && around.cursor !== "pointer";
    return (isHandled || isPointed) && width * height < 0.5 * innerWidth * innerHeight;
  };

  const childrenOf = (element) => {
    if (element.matches("details:not([open])")) return element.querySelectorAll(":scope > summary");
    const slotted = element.localName === "slot" ? element.assignedNodes() : [];
    return slotted.length ? slotted : (element.shadowRoot ?? element).childNodes;
  };

  const range = document.createRange();
  let run = null; // the text that inline neighbours still add to
  const visitText = (node, into, around) => {
    range.selectNodeContents(node);
    const isSeen = [...range.getClientRects()].some((rect) => within(rect, around.clip));
    if (!around.isNaming && (isSeen || (run && !node.data.trim()))) {
      if (!run) into.push((run = { role: "text", name: "" }));
      run.name += node.data;
    }
  };

  const visit = (element, into, around) => {
    if (element.nodeType === Node.TEXT_NODE) return visitText(element, into, around);
    if (element.nodeType !== Node.ELEMENT_NODE || UNSEEN.has(element.localName)) return;
    const style = getComputedStyle(element);
    const isHidden = style.visibility !== "visible" || style.opacity === "0";
    if (style.display === "none" || element.ariaHidden === "true" || isHidden) return;
    let clip = ["fixed", "absolute"].includes(style.position) ? limit : around.clip;
    // A label stands in for a control that the page has hidden, to draw its own.
    const labelled = element.localName === "label" ? element.control : null;
    const control = labelled && !isShown(labelled) ? labelled : element;
    const role = roleOf(control);
    const isBlock = role || style.display !== "inline" || element.matches("br, img, iframe, text");
    if (isBlock) run = null;

    if (CONTROLS.has(role) || element.matches("iframe, frame")) {
      const box = reachable(element, clip);
      if (box && role) into.push(place(describe(control, role), element, box));
      if (box && !role) {
        const { left, top } = element.getBoundingClientRect();
        const origin = [left + element.clientLeft, top + element.clientTop];
        into.push(place({ role: "frame", name: tidy(element.title), origin }, element, box));
      }
      if (!role || !element.querySelector("input, button, [role=treeitem]")) return;
    } else if (element.matches("img[alt], [role=img]")) {
      const name = tidy(textOf(element));
      if (name && within(element.getBoundingClientRect(), clip)) into.push({ role: "image", name });
    }
    if (style.overflow !== "visible" && style.display !== "inline" && element !== document.body) {
      // Even a box with no size may hold a dialog that floats above the page.
      clip = within(element.getBoundingClientRect(), clip) ?? new DOMRect();
    }

    const mayClick = !labelled && !CONTROLS.has(role) && takesClicks(element, style, around);
    const [children, before] = [mayClick || GROUPS.has(role) ? [] : into, elements.length];
    const isNaming = around.isNaming || Boolean(labelled) || CONTROLS.has(role);
    const inside = { clip, cursor: style.cursor, isNaming };
    if (mayClick) run = null;
    for (const child of childrenOf(element)) visit(child, children, inside);
    if (isBlock || mayClick) run = null;
    const box = mayClick && elements.length === before && reachable(element, clip);
    if (box) into.push(place(describe(element, "clickable"), element, box));
    else if (GROUPS.has(role)) into.push({ role, name: tidy(element.ariaLabel), children });
    else if (mayClick) into.push(...children);
  };

  // What `scroll` moves: the window or, in a page that fits it, its largest scrolling part.
  const slack = (element) => element.scrollHeight - element.clientHeight;
  const scrolls = (element) =>
    slack(element) > 1 &&
    /auto|scroll/.test(getComputedStyle(element).overflowY) &&
    within(element.getBoundingClientRect(), limit);
  const area = (element) => element.clientWidth * element.clientHeight;
  const root = document.scrollingElement;
  const scroller = (own.scroller =
    root && slack(root) > 1
      ? root
      : [...document.querySelectorAll("body, body *")].filter(scrolls).sort((a, b) => area(b) - area(a))[0]);

  const items = [];
  const top = document.body ?? document.documentElement;
  if (top) visit(top, items, { clip: limit });
  const scrolled = scroller ? Math.round((100 * scroller.scrollTop) / slack(scroller)) : null;
  return JSON.stringify({ title: tidy(document.title), scrolled, items });
}
