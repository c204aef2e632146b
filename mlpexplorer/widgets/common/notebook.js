// Run once in a notebook, as a function of the pages' style.
(style) => {
  document.head.appendChild(document.createElement("style")).textContent = style; // outlasts the cell's output

  const until = (condition) => new Promise(function look(resolve) {
    condition() ? resolve() : setTimeout(look, 20, resolve);
  });
  // Panel throws away the updates that reach a widget while it is being drawn. Keep them until it is.
  const name = "panel.models.comm_manager.CommManager";
  until(() => window.Bokeh?.Models?.[name]).then(() => {
    const manager = Bokeh.Models[name].prototype;
    const handle = manager.msg_handler;
    manager.msg_handler = function (message) {
      this.drawn ??= until(() => this.plot_id in Bokeh.index || !this.document);
      this.drawn.then(() => handle.call(this, message));
    };
  });
}
