// The objects that a script is called with, and the entry points that engine.rs calls.
//
// An entry point returns undefined if nothing has changed, null to suppress, or the edit that output.rs reads.
(function (dialect, log) {
  "use strict";
  const { define, translate, asMap } = dialect;
  const SPELLING = Symbol.for("heaviside.spelling");

  // A number's text times 10 to the power of SCALE, which is more decimals than a DECIMAL or a double has.
  const SCALE = 400;
  function scaled(text) {
    const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d{1,65}))?(?:e([-+]?[0-3]?\d{1,2}))?$/i.exec(text) ?? [];
    return whole && BigInt(whole + fraction) * 10n ** BigInt(Math.max(0, SCALE - fraction.length + Number(exponent)));
  }

  // A DECIMAL or a long integer. It calculates as a number, and prints with every digit.
  class Exact extends Number {
    #text;
    constructor(text) { super(text); this.#text = text; }
    get [SPELLING]() { return this.#text; }
    toString() { return this.#text; }
    toJSON() { return JSON.rawJSON(this.#text); }
    equals(other) { return this.compareTo(other) === 0; }
    compareTo(other) {
      const [ours, theirs] = [scaled(this.#text), scaled(String(other))];
      return theirs === undefined ? Math.sign(this.valueOf() - other) : Number(ours > theirs) - Number(ours < theirs);
    }
    longValue() { return unwrap({ number: String(scaled(this.#text) / 10n ** BigInt(SCALE)) }); }
    [Symbol.toPrimitive](hint) {
      if (hint === "string") return this.#text;
      // `+` and `==` must not round an id to its neighbour.
      const isRounded = !Number.isSafeInteger(this.valueOf()) && /^-?\d+$/.test(this.#text);
      return hint === "default" && isRounded ? BigInt(this.#text) : this.valueOf();
    }
  }

  class Document {
    #text;
    constructor(text) { this.#text = text; }
    get json() { return this.#text; }
    get [SPELLING]() { return this.#text; }
    toString() { return this.#text; }
    toJSON() { return JSON.parse(this.#text); }
  }

  function unwrap({ json, number }) {
    if (json !== undefined) return new Document(json);
    const value = Number(number);
    return Number.isSafeInteger(value) && String(value) === number ? value : new Exact(number);
  }

  // `data` or `old_data`, and what it held at first. Most calls never look at one, so it is parsed only then.
  class Columns {
    constructor(members) {
      const map = JSON.parse(`{${members.slice(1)}}`);
      this.names = Object.keys(map);
      this.original = { __proto__: null, ...map };
      for (const name of this.names) {
        const value = map[name];
        if (Array.isArray(value)) map[name] = [...value];
        else if (typeof value === "object" && value !== null) map[name] = this.original[name] = unwrap(value);
      }
      this.map = asMap(map);
    }

    isKept(name) {
      const value = this.map[name], was = this.original[name];
      if (!Array.isArray(was)) return was !== undefined && Object.is(value, was);
      return Array.isArray(value) && value.length === was.length && was.every((item, index) => item === value[index]);
    }

    isEdited() {
      const names = Object.keys(this.map);
      if (names.length !== this.names.length) return true;
      return names.some((name, at) => name !== this.names[at] || !this.isKept(name));
    }

    entries() {
      return Object.keys(this.map).map((name) => (this.isKept(name) ? name : [name, this.map[name]]));
    }
  }

  const text = (value) => (value === null || value === undefined ? null : String(value));
  let outcomeOf;

  // A row or a DDL statement.
  class Message {
    #origin; #dataText; #oldText; #changeText; #data; #old; #change; #attributes; #query;
    #topic = null;
    #partition = null;
    #isSuppressed = false;

    constructor(origin, dataText, oldText, changeText) {
      this.#origin = origin;
      this.#dataText = dataText;
      this.#oldText = oldText;
      this.#changeText = changeText;
    }

    get database() { return this.#origin.database; }
    get table() { return this.#origin.table ?? null; }
    get type() { return this.#origin.type; }
    get timestamp() { return this.#origin.timestamp; }
    get position() { return this.#origin.position ?? null; }
    get xid() { return this.#origin.xid ?? null; }
    get server_id() { return this.#origin.server_id ?? null; }
    get thread_id() { return this.#origin.thread_id ?? null; }
    get data() { return (this.#data ??= new Columns(this.#dataText)).map; }
    get old_data() { return (this.#old ??= new Columns(this.#oldText)).map; }
    get extra_attributes() { return (this.#attributes ??= asMap({})); }
    get sql() { return this.#changeText ? this.#origin.query : null; }
    get change() { return (this.#change ??= JSON.parse(this.#changeText ?? "null", reviveMaps)); }
    get query() { return this.#query === undefined ? this.#origin.query ?? null : this.#query; }
    set query(value) { this.#query = text(value); }
    get kafka_topic() { return this.#topic; }
    set kafka_topic(value) { this.#topic = text(value); }
    get partition_string() { return this.#partition; }
    set partition_string(value) { this.#partition = text(value); }
    suppress() { this.#isSuppressed = true; }

    toJSON() {
      const { database, table, type, timestamp, data, old_data } = this;
      return { database, table, type, timestamp, data, old_data };
    }

    static {
      outcomeOf = (message) => message.#outcome();
    }

    #outcome() {
      if (this.#isSuppressed) return null;
      const attributes = this.#attributes ? Object.entries(this.#attributes) : [];
      const isRedirected = this.#topic !== null || this.#partition !== null;
      const isEdited = this.#data?.isEdited() || this.#old?.isEdited() || this.#query !== undefined;
      if (!isEdited && !isRedirected && attributes.length === 0) return undefined;
      return {
        data: (this.#data ?? new Columns(this.#dataText)).entries(),
        old: (this.#old ?? new Columns(this.#oldText)).entries(),
        attributes,
        query: this.query,
        topic: this.#topic,
        partition: this.#partition,
      };
    }
  }

  function reviveMaps(_, value) {
    return typeof value === "object" && value !== null && !Array.isArray(value) ? asMap(value) : value;
  }

  // Java's bean forms: getData(), setKafka_topic(x).
  function addBeanMethods(prototype) {
    for (const [name, { get, set }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      const capitalised = name[0].toUpperCase() + name.slice(1);
      if (get) define(prototype, { [`get${capitalised}`]: get });
      if (set) define(prototype, { [`set${capitalised}`]: set });
    }
    return prototype;
  }
  addBeanMethods(Message.prototype);

  function logAt(level) {
    return (format, ...values) => {
      const filled = String(format).replace(/\{\}/g, (mark) => (values.length > 0 ? String(values.shift()) : mark));
      log(level, [filled, ...values.map(String)].join(" ").toWellFormed());
    };
  }
  globalThis.logger = Object.fromEntries(["trace", "debug", "info", "warn", "error"].map((it) => [it, logAt(it)]));
  globalThis.print = logger.info;
  globalThis.console = { ...logger, log: logger.info };

  const state = asMap({});
  const hooks = {};

  function run(hook, argument) {
    if (hook?.(argument, state) instanceof Promise) {
      throw new TypeError("a function must not be async: the message would be sent before it has finished");
    }
    return argument;
  }

  return {
    translate,
    findHooks() {
      if (typeof process_row === "function") hooks.row = process_row;
      if (typeof process_ddl === "function") hooks.ddl = process_ddl;
      if (typeof process_heartbeat === "function") hooks.heartbeat = process_heartbeat;
      return Object.keys(hooks);
    },
    row: (origin, data, old) => outcomeOf(run(hooks.row, new Message(origin, data, old))),
    ddl: (origin, change) => outcomeOf(run(hooks.ddl ?? hooks.row, new Message(origin, "", "", change))),
    heartbeat(heartbeat, position) {
      run(hooks.heartbeat, addBeanMethods({
        get heartbeat() { return heartbeat; },
        get timestamp() { return Math.floor(heartbeat / 1000); },
        get position() { return position; },
      }));
    },
  };
});
