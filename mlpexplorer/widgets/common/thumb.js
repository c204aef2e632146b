// Panel sets a player's value before its end, so that the browser cuts an opening value off at 100.
function render({ view }) {
  requestAnimationFrame(() => {
    for (const { sliderEl, model } of view.parent.child_views) if (sliderEl) sliderEl.value = model.value;
  });
}

export default { Thumb: { render } };
