// The browser side of StructureView. The build puts `NGL` in scope above this file.

const STICK = 0.11; // Å
const LINE = 1.5; // pixels
const COLOURS = {
  bond: [0.62, 0.64, 0.67], changing: [0.95, 0.6, 0.1], cell: [0.45, 0.48, 0.52], cross: [0.4, 0.4, 0.43],
  picked: [0.1, 0.9, 0.35],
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
  const SEGMENTS = 16;
  radius *= 1.03; // the chords must clear the sphere
  for (const slant of [-1, 1]) {
    const at = (step) => {
      const angle = (2 * Math.PI * step) / SEGMENTS;
      const side = Math.sin(angle) * Math.SQRT1_2;
      return centre.map((x, k) => x + radius * (Math.cos(angle) * toward[k] + side * (right[k] + slant * up[k])));
    };
    for (let step = 0; step < SEGMENTS; step++) shape.addWideline(at(step), at(step + 1), COLOURS.cross, LINE);
  }
}

// The cell and the fixed atoms: drawn once, since a slab has many.
function backdrop(scene, positions) {
  const shape = new NGL.Shape();
  for (const [from, to] of scene.edges) shape.addWideline(from, to, COLOURS.cell, LINE);
  scene.fixed.forEach((fixed, atom) => {
    if (!fixed) return;
    shape.addSphere(positions[atom], scene.colours[atom], scene.radii[atom], `${atom}`);
    cross(shape, positions[atom], scene.radii[atom], scene.camera.axes);
  });
  return shape;
}

function foreground(scene, frame) {
  const shape = new NGL.Shape("", { radialSegments: 16 });
  const colours = frame.colours ?? scene.colours;
  frame.positions.forEach((position, atom) => {
    if (!scene.fixed[atom]) shape.addSphere(position, colours[atom], scene.radii[atom], `${atom}`);
  });
  for (const [i, j, changing] of frame.bonds) {
    shape.addCylinder(frame.positions[i], frame.positions[j], changing ? COLOURS.changing : COLOURS.bond, STICK);
  }
  for (const { colour, spans } of frame.arrows) {
    for (const [from, to] of spans) shape.addArrow(from, to, colour, scene.arrow_radius);
  }
  return shape;
}

function letters(scene, { positions, labels = [] }) {
  const shape = new NGL.Shape();
  if (!labels.length) return shape;
  const data = {
    position: new Float32Array(labels.flatMap(([atom]) => positions[atom])),
    size: new Float32Array(labels.map(([atom]) => 2.4 * scene.radii[atom])),
    color: new Float32Array(3 * labels.length), // black
    text: labels.map(([, symbol]) => symbol),
  };
  const zOffset = 1.1 * Math.max(...scene.radii); // in front of the atom's sphere
  return shape.addBuffer(new NGL.TextBuffer(data, { attachment: "middle-center", zOffset }));
}

function halos(scene, frame, picked) {
  const shape = new NGL.Shape();
  for (const atom of picked.filter((each) => each in scene.radii)) {
    shape.addSphere(frame.positions[atom], COLOURS.picked, scene.radii[atom] + 0.12, `${atom}`);
  }
  return shape;
}

// The distance from which the whole scene just fits in the view.
function fitting(stage, { half }) {
  const height = Math.max(half[1], (half[0] * stage.viewer.height) / stage.viewer.width);
  return height / Math.tan((stage.getParameters().cameraFov * Math.PI) / 360) + half[2] / 2;
}

function resize(stage, camera) {
  const zoom = stage.viewerControls.getCameraDistance() / fitting(stage, camera);
  stage.handleResize();
  stage.viewerControls.distance(zoom * fitting(stage, camera));
}

function aim(stage, camera) {
  const { viewerControls } = stage;
  const { centre, axes } = camera;
  // NGL looks along +z, with +x to the left.
  const [right, up, toward] = axes.map((axis) => new NGL.Vector3(...axis));
  const turn = new NGL.Matrix4().makeBasis(right.negate(), up, toward.negate()).transpose();
  viewerControls.center(new NGL.Vector3(...centre));
  viewerControls.rotate(new NGL.Quaternion().setFromRotationMatrix(turn));
  viewerControls.distance(fitting(stage, camera));
}

const TURNS = { ArrowLeft: [-40, 0], ArrowRight: [40, 0], ArrowUp: [0, -40], ArrowDown: [0, 40] };

function render({ model }) {
  const element = document.createElement("div");
  element.className = "structure-view";
  element.style.cssText = "width: 100%; height: 100%; position: relative; overflow: hidden; cursor: grab";
  element.dataset.jpSuppressContextMenu = element.dataset.lmSuppressShortcuts = "true";
  element.tabIndex = 0;
  element.role = "img";
  element.ariaLabel = "The structure in 3D. Arrow keys turn it, and Home resets the view.";
  const stopping = new AbortController();
  let stage, drawn, still, moving, marks, lettering;

  const replace = (old, shape, looks) => {
    const component = stage.addComponentFromObject(shape);
    component.addRepresentation("buffer", looks);
    if (old) {
      // Its shaders die with their last user, and compiling them again would take most of a step's time.
      old.setVisibility(false);
      stage.viewer.signals.rendered.addOnce(() => setTimeout(() => stopping.signal.aborted || stage.removeComponent(old)));
    }
    return component;
  };
  const draw = () => {
    const { scene, frames } = model;
    const index = Math.min(model.frame, frames.length - 1);
    // A new scene and its frames arrive one after the other.
    if (!stage?.viewer.renderer || frames[index]?.positions.length !== scene.radii.length) return;
    if (drawn !== scene) {
      still = replace(still, backdrop(scene, frames[0].positions));
      // NGL smooths a view at rest by drawing it eight times, which holds up the next step of a large one.
      stage.setParameters({ sampleLevel: scene.radii.length > 100 ? -1 : 0 });
      aim(stage, scene.camera);
      drawn = scene;
    }
    moving = replace(moving, foreground(scene, frames[index]));
    if (marks || model.picked.length) marks = replace(marks, halos(scene, frames[index], model.picked), { opacity: 0.4 });
    if (lettering || frames[index].labels) lettering = replace(lettering, letters(scene, frames[index]));
    element.dataset.frame = index;
  };
  const pick = (hit) => {
    if (!model.pickable || !hit?.sphere) return;
    const atom = Number(hit.sphere.name);
    const others = model.picked.filter((each) => each !== atom);
    model.picked = others.length < model.picked.length ? others : [...(others.length < 4 ? others : []), atom];
  };
  // NGL measures its element, so it starts only once that has a size.
  const resizing = new ResizeObserver(() => {
    if (!element.clientWidth || !element.clientHeight) return;
    if (stage) return drawn ? resize(stage, drawn.camera) : stage.handleResize();
    stage = element.stage = new NGL.Stage(element, {
      backgroundColor: "white", cameraFov: 15, clipDist: 0, clipNear: -100, clipFar: 200,
      fogNear: 100, fogFar: 200, tooltip: false, hoverTimeout: -1,
    });
    if (!stage.viewer.renderer) return; // no WebGL: NGL has put its own message in the element
    stage.mouseControls.remove("clickPick-*"); // a stray click would move the camera
    stage.signals.clicked.add(pick);
    seeThroughShadows(stage.mouseObserver, stopping.signal);
    draw();
  });
  resizing.observe(element);
  element.addEventListener("dblclick", () => aim(stage, model.scene.camera));
  element.addEventListener("keydown", (event) => {
    if (event.key === "Home") aim(stage, model.scene.camera);
    else if (event.key in TURNS) stage.trackballControls.rotate(...TURNS[event.key].map((pixels) => -pixels));
    else return;
    event.preventDefault();
  });

  for (const name of ["scene", "frames", "frame", "picked"]) model.on(name, draw);
  model.on("remove", () => {
    resizing.disconnect();
    stopping.abort();
    if (stage) stage.viewer.render = () => {}; // a drawing that is already due would meet the lost context
    // Browsers allow only about 16 WebGL contexts.
    stage?.viewer.renderer?.forceContextLoss();
    stage?.tooltip.remove();
    stage?.dispose();
  });
  return element;
}

export default { StructureView: { render } };
