"""Seeded programs that mix C++'s integer features. Each is a kernel that hands some values to `probe`."""

import random

from .expressions import TYPES, Expressions

_COMPOUND = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "", "", ""]
_WIDTHS = {"int": 31, "unsigned": 31, "uint8_t": 7, "int16_t": 15, "uint64_t": 40, "long": 40}


class Declarations:
    """What stands before the kernel. Each `add_` method writes one kind, and says how an expression may use it."""

    def __init__(self, seed, with_cute):
        self.seed, self.random, self.with_cute = seed, random.Random(seed), with_cute
        self.lines, self.count = [], 0
        self.constant = Expressions(self.random, [])
        self.calls = []  # operands that take run-time arguments
        self.aliases, self.sized, self.macros = [], [*TYPES, "float", "double", "int*"], []
        self.structs = {}  # the members of each
        self.writers = []  # each gives the statement that writes to a variable of a type

    def some(self, prefix, count):
        kinds = [getattr(self, name) for name in dir(self) if name.startswith(prefix)]
        for _ in range(count):
            self.random.choice(kinds)()

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.seed}_{self.count}"

    def type(self):
        return self.random.choice(TYPES + self.aliases * 3)

    def small(self, high=4):
        return self.random.randint(0, high)

    def write(self, *lines):
        self.lines += lines

    def offer(self, *operands):
        self.constant.leaves += [each if callable(each) else lambda _, each=each: each for each in operands]

    def add_constant(self):
        name, lead = self.name("c"), self.random.choice(["constexpr", "static constexpr", "const"])
        self.write(f"{lead} {self.random.choice([self.type(), 'auto'])} {name} = {self.constant()};")
        self.offer(name)

    def add_alias(self):
        name, of = self.name("Int"), self.type()
        chosen = f"using {name} = std::conditional_t<!!({self.constant(1)}), {of}, {self.type()}>;"
        self.write(self.random.choice([f"using {name} = {of};", f"typedef {of} {name};", chosen]))
        self.aliases.append(name)
        self.sized.append(name)

    def add_enum(self):
        name, base, is_scoped = self.name("Kind"), self.random.choice([None, *TYPES[9:14]]), self.small(1)
        first, second, third = (self.name("e") for _ in range(3))
        last = f"{base or 'int'}" if base or is_scoped else self.random.choice(["int", "unsigned", "long"])
        # Its values set a plain enum's type, and cutlint takes a size that it cannot compute to be small.
        value = self.constant if base or is_scoped else Expressions(self.random, [])
        entries = f"{first} = {self.small(20)}, {second}, {third} = ({last})({value(1)})"
        self.write(f"enum {'class ' * is_scoped}{name}{f' : {base}' if base else ''} {{ {entries} }};")
        self.offer(*(f"int({name}::{each})" if is_scoped else each for each in (second, third)))
        self.sized.append(name)

    def add_macro(self):
        name, op = self.name("M").upper(), self.random.choice("+-*|&")
        if self.small(1):
            self.write(f"#define {name}(a, b) {self.random.choice([f'a {op} b', f'((a) {op} (b))', f'(a) {op} b'])}")
            self.offer(lambda inner: f"{name}(({inner()}), {self.small(9)} + {self.small(9)})")
            return
        self.write(f"#define {name} {self.small(9)}{self.random.choice(['', 'u'])} {op} {self.small(9)}")
        self.macros.append(name)
        self.offer(name)

    def add_redefinition(self):
        if self.macros:
            name = self.random.choice(self.macros)
            self.write(f"#undef {name}", f"#define {name} {self.small(50)}")

    def add_macro_that_ends(self):
        name = self.name("N").upper()
        self.write(f"#define {name} {self.small(9)}", f"#undef {name}", f"constexpr int {name} = {self.small(50)};")
        self.offer(name)

    def condition(self):
        value = self.random.choice([*self.macros * 3, "0", "1", "3", "-1", "true", "false"])
        tests = [value, f"{value} > {self.small()}", f"!({value})", f"({value}) - 2 < 1u", f"0 && {value}"]
        return self.random.choice([*tests, *(f"{sign}defined({each})" for each in self.macros for sign in ("", "!"))])

    def add_choice(self):
        name = self.name("B").upper()
        form = self.random.choice(["#define {} {}", "constexpr int {} = {};"])
        arms = [form.format(name, self.small(50)) for _ in range(3)]
        self.write(f"#if {self.condition()}", arms[0], f"#elif {self.condition()}", arms[1], "#else", arms[2], "#endif")
        self.offer(name)

    def add_variable_template(self):
        name, of = self.name("v"), self.type()
        self.write(f"template <int N> constexpr {of} {name} = {self.constant.plus('N')()};")
        self.write(f"template <> constexpr {of} {name}<{self.small(2)}> = {self.constant(1)};")
        self.offer(lambda _: f"({name}<{self.small(2)}>)")

    def add_function_template(self):
        name, of = self.name("pick"), self.type()
        self.write(f"template <{self.type()} N> constexpr {of} {name}() {{ return {self.constant.plus('N')()}; }}")
        self.write(f"template <> constexpr {of} {name}<{self.small(1)}>() {{ return {self.constant(1)}; }}")
        self.offer(lambda _: f"{name}<{self.small(1)}>()")

    def add_deduced_template(self):
        name, of = self.name("by"), self.random.choice(TYPES)
        body = self.constant.plus("x", "sizeof(T)", "T(-1)")
        self.write(f"template <class T> constexpr long {name}(T x) {{ return {body()}; }}")
        spelled = self.random.choice([f"{name}<{of}>", name])
        self.write(f"template <> constexpr long {spelled}({of} x) {{ return {self.constant.plus('x')()}; }}")
        self.offer(lambda inner: f"{name}({inner()})", lambda inner: f"{name}(({of})({inner()}))")

    def add_overloads(self):
        name = self.name("over")
        for of in ("int", "unsigned", "long", "unsigned long", "long long", "unsigned long long"):
            self.write(f"constexpr {self.type()} {name}({of} x) {{ return {self.constant.plus('x')(1)}; }}")
        self.offer(lambda inner: f"{name}({inner()})")

    def add_traits(self):
        name, special = self.name("Traits"), self.random.choice(TYPES)
        for head, names in (
            (f"template <class T, int N = {self.small(2)}> struct {name}", ("N", "sizeof(T)")),
            (f"template <class T> struct {name}<T, 1>", ("T(300)",)),
            (f"template <> struct {name}<{special}, 2>", ()),
        ):
            self.write(f"{head} {{ static constexpr {self.type()} value = {self.constant.plus(*names)(1)}; }};")
        self.offer(lambda _: f"({name}<{self.random.choice([special, self.type()])}, {self.small(2)}>::value)")
        self.offer(lambda _: f"({name}<{self.type()}>::value)")

    def add_function(self):
        name, body = self.name("f"), self.constant.plus("x", "y")
        steps = [
            f"x {self.random.choice('+-^')}= {body(1)};",
            f"if ({body(1)}) return {body(1)};",
            f"for (int i = 0; i < {self.small()}; ++i) y += {body.plus('i')(1)};",
        ]
        head = f"constexpr {self.type()} {name}({self.type()} x, {self.type()} y = {self.constant.literal()})"
        self.write(f"{head} {{ {self.random.choice(steps)} return {body()}; }}")
        self.offer(lambda inner: f"{name}({inner()}, {inner()})", lambda inner: f"{name}({inner()})")

    def add_array_alias(self):
        name, of = self.name("Row"), self.random.choice([each for each in self.sized if "*" not in each])
        extents = "".join(f"[{self.small() + 1}]" for _ in range(self.small(1) + 1))
        self.write(self.random.choice([f"using {name} = {of}{extents};", f"typedef {of} {name}{extents};"]))
        self.sized.append(name)
        self.add_size()

    def add_layout(self):
        name = self.name("Block")
        fields = [f"{self.random.choice(self.sized)} m{at}{self.random.choice(['', '', '[3]'])};" for at in range(3)]
        odd = ["alignas(16) char wide;", "int bits : 3;", "static constexpr int k = 1;", "char a, *b;", "void f() {}"]
        odd += ["union { char c[5]; struct { short s, t; }; };", "using Inner = struct { double d; };"]
        body = f"{{ {' '.join(fields)} {self.random.choice([*odd, '', '', ''])} }}"
        forms = [
            *[f"struct {name} {body};"] * 4,
            f"union {name} {body};",
            *(f"using {name} = {kind} {body.replace('static constexpr', '')};" for kind in ("struct", "union")),
            f"using {name} = struct {body.replace('static constexpr', '')} __attribute__((packed));",
            f"struct __attribute__((packed)) {name} {body};",
            f"struct {name} {body} __attribute__((packed));",
            f"struct alignas(32) {name} {body};",
            f"#pragma pack(push, 2)\nstruct {name} {body};\n#pragma pack(pop)",
        ]
        self.write(self.random.choice(forms))
        self.sized.append(name)
        self.offer(f"sizeof({name})")

    def add_size(self):
        self.offer(lambda _: f"sizeof({self.random.choice(self.sized)})", lambda inner: f"sizeof({inner()} + 0)")

    def add_aggregate(self):
        name, base = self.name("Part"), self.random.choice([None, *self.structs])
        own = [self.name("m") for _ in range(2)]
        narrow = self.random.choice(list(_WIDTHS))
        second = f"{narrow} {own[1]} : {self.random.randint(1, _WIDTHS[narrow])}"
        fields = f"{self.type()} {own[0]}{self.random.choice(['', f' = {self.constant(1)}'])}; "
        fields += second if self.small(1) else f"{self.type()} {own[1]}"
        body = self.constant.plus(*own, "x")
        methods = f"void step(int x) {{ {own[0]} = {body(1)}; this->{own[1]} += x; }}"
        methods += f" {self.type()} read(int x) const {{ return {body()}; }}"
        self.write(f"struct {name}{f' : {base}' if base else ''} {{ {fields}; {methods} }};")
        self.structs[name] = (base, [*(self.structs[base][1] if base else []), *own])

    def add_class(self):
        name, first, second = self.name("Role"), self.name("m"), self.name("m")
        made = f"{name}({self.type()} x) : {second}({first} + x), {first}({self.constant.plus('x')(1)})"
        body = f"{{ if ({self.constant.plus(first)(1)}) reset(); }} void reset() {{ {second} = {self.constant(1)}; }}"
        self.write(f"struct {name} {{ {self.type()} {first}; {self.type()} {second}; {made} {body} }};")
        self.calls.append(lambda inner: f"{name}({inner()}).{self.random.choice([first, second])}")

    def add_writer(self):
        name, body = self.name("put"), self.constant.plus("by")
        op = self.random.choice(["=", "+=", "-=", "^="])
        forms = [
            ("T& to", f"to {op} {body(1)};", "{}"),
            ("T* to", f"if ({body(1)}) *to {op} {body(1)};", "&{}"),
            ("T& to, const T& same", f"to {op} {body(1)}; to += same;", "{0}, {0}"),
        ]
        parameter, code, passed = self.random.choice(forms)
        self.write(f"template <class T> __device__ void {name}({parameter}, int by) {{ {code} }}")
        self.writers.append(f"{name}({passed}, {{1}});".replace("{}", "{0}"))

    def add_library(self):
        pick = self.random.choice(["std::min", "std::max"])
        self.calls.append(lambda inner: f"{pick}<{self.type()}>({inner()}, {inner()})")
        if self.with_cute:
            self.calls += [self._shape_size, self._shape_size, lambda inner: f"cute::ceil_div(({inner()}) & 255, 8)"]

    def _shape_size(self, inner):
        modes = [f"cute::Int<{self.small() + 1}>{{}}", f"int(({inner()}) & 15)", "cute::make_shape(2, cute::_4{})"]
        shape = ", ".join(self.random.choices(modes, k=self.small(1) + 2))
        return f"int(cute::size{self.random.choice(['', '<0>', '<1>'])}(cute::make_shape({shape})))"


class Program(Declarations):
    """The kernel. Each `do_` method writes one kind of statement."""

    def __init__(self, seed, with_cute=False):
        super().__init__(seed, with_cute)
        self.some("add_", self.random.randint(3, 8))
        if with_cute:
            self.add_library()
        self.value = Expressions(self.random, [*self.constant.leaves, *self.calls])
        self.targets, self.variables, self.probes = [], [], 0
        if self.small(2):
            self.value.leaves += [lambda _: "threadIdx.x", lambda _: "int(threadIdx.x / 32)"]
        self.write("__global__ void kernel() {")
        self.do_declare()
        for _ in range(self.random.randint(3, 6)):
            self.some("do_", self.small(2))
            probed = self.random.choice(self.targets[-4:]) if self.small(1) else self.value(self.small(2) + 1)
            self.write(f"  probe(static_cast<long long>({probed}));")
            self.probes += 1
        self.text = "\n".join([*self.lines, "}", ""])

    def do_shuffle(self):
        """It stands alone, because all lanes must take part."""
        name, value = self.name("s"), self.constant.plus("threadIdx.x", "threadIdx.x / 32")(1)
        lanes = f"{self.small(40)}{self.random.choice(['', '', ', 8'])}"
        self.write(f"  int {name} = __shfl_sync(~0u, int({value}), {lanes});")
        self._know(name)

    def _know(self, *targets):
        self.targets += targets
        self.value = self.value.plus(*targets)

    def _update(self, value=None, target=None):
        value, op = value or self.value, self.random.choice(_COMPOUND)
        return f"{target or self.random.choice(self.targets)} {op}= {value.right_of(op, 1).code};"

    def do_declare(self):
        name, of = self.name("x"), self.random.choice([each for each in TYPES + self.aliases if each != "bool"])
        self.write(self.random.choice([f"  {of} {name} = {self.value()};", f"  auto {name} = +({self.value()});"]))
        self.variables.append(name)
        self._know(name)

    def do_constant(self):
        name = self.name("k")
        self.write(f"  const {self.type()} {name} = {self.value()};")
        self.value = self.value.plus(name)

    def do_update(self):
        self.write(f"  {self._update()}")

    def do_step(self):
        first, name = self.random.choice(self.variables), self.name("was")
        step = self.random.choice(["{}++", "{}--", "({} += 200)", "({} = 70000)", "({0} && ({0} -= 3))"]).format(first)
        if not self.aliases:  # one of which may be `bool`
            self.write(f"  long {name} = {step};")
            self._know(name)

    def do_branch(self):
        self.write(f"  if ({self.value()}) {{ {self._update()} }} else if ({self.value(1)}) {self._update()}")

    def do_switch(self):
        arms = [f"{self._update()} {self.random.choice(['break;', 'break;', ''])}" for _ in range(3)]
        self.write(f"  switch (({self.value(1)}) & 3) {{ case 0: {arms[0]} default: {arms[1]} case 2: {arms[2]} }}")

    def do_loop(self):
        inside = self.value.plus("i")
        leave = self.random.choice(["", "", f"if ({inside(1)}) break;", f"if ({inside(1)}) continue;"])
        heads = [f"int i = 0; i < {self.small()}; ++i", "unsigned i = 8; i > 1; i /= 2", "int i = 3; i >= 0; i -= 2"]
        self.write(f"  for ({self.random.choice(heads)}) {{ {leave} {self._update(inside)} }}")

    def do_while(self):
        name, update = self.name("n"), self._update()
        forms = [f"while ({name}-- > 0) {{ {update} }}", f"do {{ {update} }} while (--{name} > 0);"]
        self.write(f"  int {name} = ({self.value(1)}) & 3;", f"  {self.random.choice(forms)}")
        self._know(name)

    def do_shadow(self):
        hidden, value = self.random.choice(self.variables), self.constant(1)
        self.write(f"  {{ long {hidden} = {value}; {self._update(self.constant.plus(hidden))} }}")

    def do_pointer(self):
        name, pair = self.name("p"), self.name("a")
        self.write(f"  int {pair}[2] = {{int({self.value(1)}), {self.small(9)}}};")
        aimed = [pair, f"{pair} + 1", f"&{pair}[1]", f"({self.value(1)}) ? &{pair}[0] : &{pair}[1]"]
        self.write(f"  int* {name} = {self.random.choice(aimed)};")
        self._know(f"{pair}[0]", f"{pair}[1]", f"(*{name})", f"{name}[0]")

    def do_capture(self):
        name, first = self.name("fn"), self.random.choice(self.variables)
        capture = self.random.choice([first, "=", f"&, {first}", f"{first} = {first} + 1"])
        self.write(f"  auto {name} = [{capture}]() mutable {{ return {first} += 3; }};", f"  {self._update()}")
        self.write(f"  {name}();", f"  long {name}got = {name}();")
        self._know(f"{name}got")

    def do_array(self):
        name, of = self.name("a"), self.type()
        given = ", ".join(f"({of})({self.value(1)})" for _ in range(self.small(1) + 2))
        self.write(f"  {of} {name}[3] = {{{given}}};")
        self._know(f"{name}[{self.small(2)}]", f"{name}[({self.value(1)}) & 1]")
        self.value = self.value.plus(f"sizeof({name})", f"sizeof({name}[0])")

    def do_alias(self):
        name, first, second = self.name("r"), *self.random.choices(self.variables, k=2)
        forms = [(f"auto& {name} = {first};", name), (f"auto* {name} = &{first};", f"(*{name})")]
        if self.small(3):
            declaration, use = self.random.choice(forms)
            self.write(f"  {declaration}")
            self._know(use)
        else:
            self.write(f"  const auto& {name} = {second};")
            self.value = self.value.plus(name)

    def do_call(self):
        if self.writers:
            self.write(
                "  " + self.random.choice(self.writers).format(self.random.choice(self.variables), self.value(1))
            )

    def do_lambda(self):
        name, inside = self.name("fn"), self.value.plus("p")
        if self.small(1):
            self.write(f"  auto {name} = [&]({self.type()} p) {{ {self._update(inside)} }};", f"  {self._update()}")
            self.write(f"  {name}({self.value(1)});")
        else:
            self.write(f"  auto {name} = [{self.random.choice('=&')}](auto p) {{ return {inside()}; }};")
            self.value = Expressions(self.random, [*self.value.leaves, lambda inner: f"{name}({inner()})"])

    def _braces(self, struct):
        base, _ = self.structs[struct]
        inherited = [self._braces(base)] if base else []
        own = [f"int({self.value(1)})" for _ in range(self.small(2))]
        return f"{{{', '.join(inherited + own)}}}"

    def do_object(self):
        if not self.structs:
            return
        name, struct = self.name("o"), self.random.choice(list(self.structs))
        members = self.structs[struct][1]
        self.write(f"  {struct} {name}{self._braces(struct)};")
        if self.small(1):
            self.write(f"  {name}.step({self.value(1)});")
        if not self.small(2):
            self.write(f"  {struct} {name}copy = {name};", f"  {self._update(target=f'{name}copy.{members[-1]}')}")
            self._know(f"{name}copy.{members[-1]}")
        self._know(*(f"{name}.{each}" for each in members))
        self.value = Expressions(self.random, [*self.value.leaves, lambda inner: f"{name}.read({inner()})"])

    def do_build(self):
        self.write(f"#if {self.condition()}", f"  {self._update()}", "#else", f"  {self._update()}", "#endif")
