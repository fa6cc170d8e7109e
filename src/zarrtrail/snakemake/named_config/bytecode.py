"""The uses of the config in Python code.

A `run:` block exists only as bytecode, so that is what is read, for scripts too. Each instruction is applied
to a stack of what its operands may stand for. A variable stands for all that is ever assigned to it.
"""

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import zip_longest
from types import CodeType, FunctionType
from typing import Any

from zarrtrail.snakemake.named_config import things
from zarrtrail.snakemake.named_config.things import NOTHING, Function, Getter, Literal, Part, Thing, Things
from zarrtrail.snakemake.named_config.uses import Keys, Uses, placeholders

Variable = tuple[CodeType | None, str]  # the function that owns it, or None for a global; and its name

_RESULT = "<return>"
_NO_EFFECT = (
    "NOP",
    "RESUME",
    "PRECALL",
    "TO_BOOL",
    "EXTENDED_ARG",
    "NOT_TAKEN",
    "MAKE_CELL",
    "COPY_FREE_VARS",
)
_JUMPS_ALWAYS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
# Any instruction that has no rule of its own is taken to leave one result, except for these.
_LEAVE_NO_RESULT = ("POP_", "STORE_", "DELETE_", "END_", "LIST_APPEND", "LIST_EXTEND", "SET_ADD", "MAP_ADD")
_TAKE_NO_OPERAND = ("LOAD_", "PUSH_", "BUILD_")


class PythonReader:
    """Follows the config through one script, or through a `run:` block and the helpers that it calls.

    `given` is what some names stand for everywhere, and `scope` holds the globals of the Snakefile.
    """

    def __init__(self, uses: Uses, given: Mapping[str, Thing], scope: Mapping[str, Any]) -> None:
        self._found = uses
        self.uses = Uses(uses.config)  # a draft, until it is known what each variable stands for
        self._given = given
        self._scope = scope
        self._variables: dict[Variable, Things] = defaultdict(frozenset)
        self._outer: dict[CodeType, CodeType | None] = {}
        self._has_news = False

    def read(self, codes: Iterable[CodeType]) -> None:
        """Note the uses in this code, and in the functions that it defines or names."""
        for code in codes:
            self.add(code, None)
        while self._has_news:
            self._has_news = False
            self._read_once()
        self.uses = self._found
        self._read_once()

    def _read_once(self) -> None:
        for code in list(self._outer):
            _Frame(self, code).run()

    def add(self, code: CodeType, outer: CodeType | None) -> Function:
        """Have a function read too. `outer` is the one in which it is defined."""
        if code not in self._outer:
            self._outer[code] = outer
            self._has_news = True
        return Function(code)

    @cached_property
    def _collections(self) -> dict[int, Keys]:
        return self.uses.collections()

    def _in_snakefile(self, name: str) -> Things:
        value = self._scope.get(name)
        if isinstance(value, str):  # a command that several rules share
            for variable, keys in placeholders(value):
                if variable == "config":
                    things.fill_in(self.uses, frozenset([things.CONFIG]), keys)
        if isinstance(value, dict | list) and id(value) in self._collections:
            return frozenset([Part(self._collections[id(value)])])
        # Looking statically runs no code of the user's objects. A cached helper is wrapped.
        helper = inspect.getattr_static(value, "__wrapped__", value)
        if isinstance(helper, FunctionType) and helper.__globals__ is self._scope:
            return frozenset([self.add(helper.__code__, None)])
        return NOTHING

    def _variable(self, code: CodeType, name: str) -> Variable:
        owner: CodeType | None = code
        while owner and name in owner.co_freevars:
            owner = self._outer[owner]
        is_local = owner and name in (*owner.co_varnames, *owner.co_cellvars, _RESULT)
        return (owner if is_local else None), name

    def load(self, code: CodeType, name: str) -> Things:
        """What a name stands for in a function."""
        variable = self._variable(code, name)
        found = self._variables[variable]
        if name in self._given:
            found |= {self._given[name]}
        return found if variable[0] else found | self._in_snakefile(name)

    def store(self, code: CodeType, name: str, value: Things) -> None:
        """Note an assignment. A key in a variable counts as computed, so literals are not kept."""
        variable = self._variable(code, name)
        news = {thing for thing in value if not isinstance(thing, Literal)} - self._variables[variable]
        if news:
            self._variables[variable] |= news
            self._has_news = True

    def call(self, callee: Things, positional: list[Things], named: dict[str, Things]) -> Things:
        """What the result of a call stands for."""
        parts = [thing.part for thing in callee if isinstance(thing, Getter)]
        functions = [thing.code for thing in callee if isinstance(thing, Function)]
        if parts and positional:
            defaults = (thing for value in positional[1:] for thing in value if isinstance(thing, Part))
            return things.item(self.uses, parts, positional[0]).union(defaults)
        if not functions:
            for value in (*positional, *named.values()):
                things.take(self.uses, value)
        result = NOTHING
        for code in functions:
            self._bind(code, positional, named)
            result |= self.load(code, _RESULT)
        return result

    def _bind(self, code: CodeType, positional: list[Things], named: dict[str, Things]) -> None:
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        in_order = zip_longest(parameters[: code.co_argcount], positional)
        for name, value in (*in_order, *named.items()):
            if name in parameters:
                self.store(code, name, value or NOTHING)
            else:
                things.take(self.uses, value or NOTHING)


class _Frame:
    """One pass over the instructions of one function."""

    def __init__(self, reader: PythonReader, code: CodeType) -> None:
        self._reader = reader
        self._uses = reader.uses
        self._code = code
        self._stack: list[Things] = []
        self._at_target: dict[int, list[list[Things]]] = defaultdict(list)
        self._keywords: tuple[str, ...] = ()

    def run(self) -> None:
        is_reached = True
        for instruction in dis.get_instructions(self._code):
            arriving = self._at_target.pop(instruction.offset, [])
            if arriving or not is_reached:
                self._join([*arriving, self._stack] if is_reached else arriving)
            if instruction.opcode in dis.hasjrel:
                self._jump(instruction)
            elif instruction.opname not in _NO_EFFECT:
                self._apply(instruction)
            is_reached = instruction.opname not in (*_JUMPS_ALWAYS, *_ENDS)

    def _join(self, stacks: list[list[Things]]) -> None:
        """Where branches meet, an operand stands for what it does in any of them."""
        from_the_top = zip_longest(*map(reversed, stacks), fillvalue=NOTHING)
        self._stack = [NOTHING.union(*operands) for operands in from_the_top][::-1]
        for place, operands in enumerate(self._stack):
            # `config["a" if early else "b"]` names both keys, but `config[key or "b"]` computes one.
            depth = len(self._stack) - place
            if not all(len(stack) >= depth and stack[-depth] for stack in stacks):
                self._stack[place] = frozenset(thing for thing in operands if not isinstance(thing, Literal))

    def _pop(self, count: int) -> list[Things]:
        """The top operands, the deepest first. An exception handler starts with some that were not seen."""
        return [self._stack.pop() if self._stack else NOTHING for _ in range(count)][::-1]

    def _take(self, count: int) -> None:
        for operand in self._pop(count):
            things.take(self._uses, operand)

    def _push(self, value: Things, slots: int = 1) -> None:
        """What is about to be called takes two slots."""
        self._stack += [NOTHING] * (slots - 1) + [value]

    def _jump(self, instruction: dis.Instruction) -> None:
        before = list(self._stack)
        for is_taken in (True, False):
            self._stack = list(before)
            effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=is_taken)
            self._pop(-effect)  # to test whether a mapping is empty takes none of its values
            self._stack += [NOTHING] * effect
            if is_taken:
                self._at_target[instruction.argval].append(self._stack)

    def _apply(self, instruction: dis.Instruction) -> None:
        name = instruction.opname
        count = instruction.arg or 0
        effect = dis.stack_effect(instruction.opcode, instruction.arg)
        if name.startswith((*_LOADS, *_STORES)):
            self._variables(instruction, effect)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            self._constant(instruction.argval)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._push(things.attribute(self._uses, self._pop(1)[0], instruction.argval), effect + 1)
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            container, key = self._pop(2)
            self._push(things.item(self._uses, container, key))
        elif name in ("BINARY_SLICE", "STORE_SUBSCR", "CONTAINS_OP"):
            self._look_into(name)
        elif name == "KW_NAMES":
            self._keywords = self._code.co_consts[count]
        elif name in ("CALL", "CALL_KW"):
            self._call(count, has_keywords=name == "CALL_KW")
        elif name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            (function,) = self._pop(1)
            self._take(-effect)
            self._push(function)
        elif name == "RETURN_VALUE":
            self._reader.store(self._code, _RESULT, self._pop(1)[0])
        elif name == "UNARY_NOT":
            self._pop(1)
            self._push(NOTHING)
        elif name in ("COPY", "SWAP", "POP_TOP"):
            self._shuffle(name, count or 1)
        else:
            self._other(name, effect)

    def _variables(self, instruction: dis.Instruction, effect: int) -> None:
        """Since Python 3.13, one instruction may store or load two variables."""
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, names, strict=True):
            if verb == "STORE":
                self._reader.store(self._code, name, self._pop(1)[0])
            else:
                self._push(self._reader.load(self._code, name), effect if len(names) == 1 else 1)

    def _constant(self, value: Any) -> None:
        if isinstance(value, CodeType):
            self._push(frozenset([self._reader.add(value, self._code)]))
            return
        if isinstance(value, str):  # `shell()` fills it in from the variables of its caller
            for variable, keys in placeholders(value):
                things.fill_in(self._uses, self._reader.load(self._code, variable), keys)
        self._push(NOTHING if isinstance(value, slice) else frozenset([Literal(value)]))

    def _look_into(self, name: str) -> None:
        """These instructions touch a collection without taking all of it."""
        if name == "BINARY_SLICE":
            self._take(2)
            things.search(self._uses, self._pop(1)[0])
            self._push(NOTHING)
        elif name == "STORE_SUBSCR":
            value, _, key = self._pop(3)
            things.take(self._uses, value | key)
        else:
            key, container = self._pop(2)
            things.take(self._uses, things.item(self._uses, container, key))
            self._push(NOTHING)

    def _call(self, count: int, *, has_keywords: bool) -> None:
        keywords: Any = self._keywords
        self._keywords = ()
        if has_keywords:
            literals = (thing.value for thing in self._pop(1)[0] if isinstance(thing, Literal))
            keywords = next(literals, ())
        named = dict(zip(keywords, self._pop(len(keywords)), strict=True))
        positional = self._pop(count - len(keywords))
        callee = NOTHING.union(*self._pop(2))
        self._push(self._reader.call(callee, positional, named))

    def _shuffle(self, name: str, depth: int) -> None:
        operands = self._pop(depth)
        if name == "COPY":
            self._stack += [*operands, operands[0]]
        elif name == "SWAP":
            self._stack += [operands[-1], *operands[1:-1], operands[0]]

    def _other(self, name: str, effect: int) -> None:
        """Whatever such an instruction consumes, it uses as a whole."""
        if name.startswith(_LEAVE_NO_RESULT):
            consumed = max(0, -effect)
        elif effect > 0 and name.startswith(_TAKE_NO_OPERAND):
            consumed = 0
        else:
            consumed = max(1, 1 - effect)
        self._take(consumed)
        self._stack += [NOTHING] * (consumed + effect)
