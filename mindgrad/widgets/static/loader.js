// All that anywidget loads for each widget. A browser never frees a module, so widgets with one script share it here.

function shared(script) {
  const key = Symbol.for("mindgrad.modules");
  globalThis[key] ??= new Map();
  const modules = globalThis[key];
  if (!modules.has(script)) {
    const address = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    modules.set(script, import(address));
  }
  return modules.get(script);
}

export default () => {
  let widget = null;
  return {
    async render(context) {
      widget ??= shared(context.model.get("_script")).then((module) => module.default());
      return (await widget).render(context);
    },
  };
};
