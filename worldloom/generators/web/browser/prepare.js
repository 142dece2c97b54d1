// Runs before a page's own scripts, to note the elements that listen for clicks.
(() => {
  const listening = ((window.worldloom ??= {}).listening = new WeakSet());
  const listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type, ...rest) {
    if (this instanceof Element && ["click", "mousedown"].includes(type)) listening.add(this);
    return listen.call(this ?? window, type, ...rest);
  };
})();
