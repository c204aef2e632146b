// Names all that sticks out sideways from the component that holds it, or from the window.
(area) => {
  const found = [];
  const visit = (element, limit, holder) => {
    const box = element.getBoundingClientRect();
    if (getComputedStyle(element).display === "none") return;
    const name = element.className.baseVal ?? (element.className || element.tagName);
    if (box.width && box.height && box.right > limit + 2) {
      found.push(`${name} is ${Math.round(box.right - limit)} px wider than ${holder}`);
      return;
    }
    if (element.matches(".bk-Canvas, .scroll, pre, svg")) return; // a wide table or code scrolls in its own box
    const inner = element.shadowRoot && box.width ? [box.right, name] : [limit, holder];
    for (const child of (element.shadowRoot ?? element).children) visit(child, ...inner);
  };
  const { clientWidth, scrollWidth } = document.documentElement;
  visit(area, Math.min(area.getBoundingClientRect().right, clientWidth), "the window");
  return scrollWidth > clientWidth ? [...found, "the page scrolls sideways"] : found;
}
