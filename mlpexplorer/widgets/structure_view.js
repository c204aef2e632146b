// The browser side of StructureView. The build puts `NGL` in scope above this file.

const STICK = 0.11;
const COLOURS = {
  bond: [0.62, 0.64, 0.67], changing: [0.95, 0.6, 0.1], cell: [0.15, 0.17, 0.2], cross: [0.4, 0.4, 0.43],
};

// NGL listens on `document` and compares `event.target` with its canvas. Inside Panel's shadow DOM the
// target is the outermost host, so hand NGL events that name the real one.
function seeThroughShadows(observer, signal) {
  const handlers = {
    wheel: "_onMousewheel", mousemove: "_onMousemove", mousedown: "_onMousedown", mouseup: "_onMouseup",
    contextmenu: "_onContextmenu", touchstart: "_onTouchstart", touchend: "_onTouchend", touchmove: "_onTouchmove",
  };
  for (const [type, name] of Object.entries(handlers)) {
    document.removeEventListener(type, observer[name]);
    const retarget = (event) => new Proxy(event, {
      get(_, key) {
        const value = key === "target" ? event.composedPath()[0] : event[key];
        return typeof value === "function" ? value.bind(event) : value;
      },
    });
    document.addEventListener(type, (event) => observer[name](retarget(event)), { passive: false, signal });
  }
}

// Two great circles, which cross where the opening camera looks and show from any other side too.
function cross(shape, centre, radius, [right, up, toward]) {
  const SEGMENTS = 20;
  for (const slant of [-1, 1]) {
    const at = (step) => {
      const angle = (2 * Math.PI * step) / SEGMENTS;
      const side = Math.sin(angle) * Math.SQRT1_2;
      return centre.map((x, k) => x + radius * (Math.cos(angle) * toward[k] + side * (right[k] + slant * up[k])));
    };
    for (let step = 0; step < SEGMENTS; step++) shape.addCylinder(at(step), at(step + 1), COLOURS.cross, 0.025);
  }
}

// The cell and the fixed atoms: drawn once, since a slab has many.
function backdrop(scene, positions) {
  const shape = new NGL.Shape();
  for (const [from, to] of scene.edges) shape.addCylinder(from, to, COLOURS.cell, 0.015);
  scene.fixed.forEach((fixed, atom) => {
    if (!fixed) return;
    shape.addSphere(positions[atom], scene.colours[atom], scene.radii[atom]);
    cross(shape, positions[atom], scene.radii[atom], scene.camera.axes);
  });
  return shape;
}

function foreground(scene, frame) {
  const shape = new NGL.Shape("", { radialSegments: 16 });
  frame.positions.forEach((position, atom) => {
    if (!scene.fixed[atom]) shape.addSphere(position, scene.colours[atom], scene.radii[atom]);
  });
  for (const [i, j, changing] of frame.bonds) {
    shape.addCylinder(frame.positions[i], frame.positions[j], changing ? COLOURS.changing : COLOURS.bond, STICK);
  }
  for (const [from, to] of frame.arrows) shape.addArrow(from, to, frame.arrow_colour, scene.arrow_radius);
  return shape;
}

function aim(stage, { centre, axes, half }) {
  const { viewer, viewerControls } = stage;
  // NGL looks along +z, with +x to the left.
  const [right, up, toward] = axes.map((axis) => new NGL.Vector3(...axis));
  const turn = new NGL.Matrix4().makeBasis(right.negate(), up, toward.negate()).transpose();
  viewerControls.center(new NGL.Vector3(...centre));
  viewerControls.rotate(new NGL.Quaternion().setFromRotationMatrix(turn));
  const height = Math.max(half[1], (half[0] * viewer.height) / viewer.width);
  viewerControls.distance(height / Math.tan((stage.getParameters().cameraFov * Math.PI) / 360));
}

function render({ model }) {
  const element = document.createElement("div");
  element.className = "structure-view";
  element.style.cssText = "width: 100%; height: 100%; position: relative; overflow: hidden; cursor: grab";
  element.dataset.jpSuppressContextMenu = "";
  const stopping = new AbortController();
  let stage, still, moving;

  const replace = (old, shape) => {
    if (old) stage.removeComponent(old);
    const component = stage.addComponentFromObject(shape);
    component.addRepresentation("buffer");
    return component;
  };
  const drawFrame = () => {
    if (!stage) return;
    const index = Math.min(model.frame, model.frames.length - 1);
    moving = replace(moving, foreground(model.scene, model.frames[index]));
    element.dataset.frame = index;
  };
  const drawScene = () => {
    if (!stage) return;
    still = replace(still, backdrop(model.scene, model.frames[0].positions));
    drawFrame();
    aim(stage, model.scene.camera);
  };
  // NGL measures its element, so it starts only once that has a size.
  const resizing = new ResizeObserver(() => {
    if (!element.clientWidth || !element.clientHeight) return;
    if (stage) return stage.handleResize();
    stage = element.stage = new NGL.Stage(element, {
      backgroundColor: "white", cameraFov: 15, clipDist: 0, clipNear: -100, clipFar: 200,
      fogNear: 100, fogFar: 200, tooltip: false, hoverTimeout: -1,
    });
    if (!stage.viewer.renderer) return; // no WebGL: NGL has put its own message in the element
    stage.mouseControls.remove("clickPick-*"); // a stray click would move the camera
    seeThroughShadows(stage.mouseObserver, stopping.signal);
    drawScene();
  });
  resizing.observe(element);
  element.addEventListener("dblclick", () => aim(stage, model.scene.camera));

  model.on("frame", drawFrame);
  model.on("frames", drawFrame);
  model.on("scene", drawScene);
  model.on("remove", () => {
    resizing.disconnect();
    stopping.abort();
    // Browsers allow only about 16 WebGL contexts.
    stage?.viewer.renderer?.forceContextLoss();
    stage?.tooltip.remove();
    stage?.dispose();
  });
  return element;
}

export default { StructureView: { render } };
