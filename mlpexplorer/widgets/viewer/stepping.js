// The browser side of Follower: it shows the page of a story that two sliders point at.

// JSON has no NaN, which Bokeh takes as a gap in a line.
const read = (text) => JSON.parse(text, text.includes('"NaN"') ? (_, value) => (value === "NaN" ? NaN : value) : undefined);

function render({ model }) {
  const element = document.createElement("div");
  const models = [...model.document.all_models];
  // The models of a view that has left the page linger for a while, before those of its successor.
  const tagged = (tag) => models.findLast((each) => each.tags?.includes(tag));
  const [iterations, images] = ["iteration", "image"].map((name) => tagged(`${model.sliders} ${name}`));
  const target = model.target && tagged(model.target);
  const parts = { "": target?.data ?? target };
  for (const part of target ? target.references() : []) if (part.name) parts[part.name] = part;
  let story, text, page;

  // The sliders are the only state, so the server need not hear of these changes.
  const apply = (changes) => {
    for (const [name, properties] of Object.entries(changes ?? {})) {
      if (target) parts[name].setv(properties, { sync: false });
      else element.innerHTML = properties.html;
    }
  };
  const show = () => {
    const wanted = story.pages[(iterations?.value ?? 1) - 1];
    if (!wanted) return;
    if (wanted !== text) apply((page = read((text = wanted))).changes);
    apply(page.images?.[Math.min(images.value, page.images.length - 1)]);
  };
  const open = () => {
    story = JSON.parse(model.story);
    apply(read(story.opening));
    show();
  };

  const nearest = (distances) => distances.indexOf(Math.min(...distances));
  const tap = ({ x, y }) => {
    if (model.tap === "iteration") {
      const stripes = story.pages.map((each) => read(each).changes.stripe.data);
      iterations.value = 1 + nearest(stripes.map(({ x: [left], y: [right] }) => (left ? Math.max(left - x, x - right) : Infinity)));
    } else {
      const places = page.images.map((each) => each.cursor.data);
      images.value = nearest(places.map((at) => Math.hypot(at.x[0] - x, model.tap === "place" ? at.y[0] - y : 0)));
    }
  };
  // The second of two quick taps is only a double one.
  for (const event of model.tap ? ["tap", "doubletap"] : []) target.on_event(event, tap);

  // The plots are painted in the next frame. A large structure takes longer, and must not hold them up.
  const move = model.late ? () => requestAnimationFrame(() => setTimeout(show)) : show;
  const signals = [iterations, images].filter(Boolean).map((slider) => slider.properties.value.change);
  for (const signal of signals) signal.connect(move);
  model.on("remove", () => signals.forEach((signal) => signal.disconnect(move)));
  model.on("story", open);
  open();
  return element;
}

export default { Follower: { render } };
