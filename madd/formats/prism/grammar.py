"""PRISM's expressions and properties, parsed by precedence climbing."""

from madd.formats.prism.syntax import MAX_NESTING, TOO_DEEP, Limit, Phrase, Tokens, is_name, is_quoted
from madd.meta.numbers import exact
from madd.runtime.errors import InputError

_LEVELS = ("?", "=>", "<=>", "|", "&", "!", "= !=", "< <= > >=", "+ -", "* / %", "^", "unary")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_NOT, _UNARY, _SUM = _PRECEDENCE.pop("!"), _PRECEDENCE.pop("unary"), _PRECEDENCE["+"]
_CHAINED = ("|", "&", "+", "*")  # these take any number of parts, so that a long sum is not a deep one
_ORDERS = ("<", "<=", ">", ">=")
_STRUCTURE = {
    "module",
    "endmodule",
    "rewards",
    "endrewards",
    "endinit",
    "const",
    "formula",
    "label",
    "global",
}
_MEASURES = {kind + end: (kind, end) for kind in ("P", "R", "T", "S", "LRA") for end in ("", "min", "max")}
_FILTERS = {"+": "sum", "&": "forall", "|": "exists"}
_DIRECTIONS = {"": None, "min": "least", "max": "greatest"}

FUNCTIONS = ("min", "max", "floor", "ceil", "round", "pow", "mod", "log")
PATHS = ("U", "W", "release", "G")
STEPS = "#steps"  # in place of a reward's name: 1 for each step


class ExpressionParser:
    """Parses the expressions of a model."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self._depth, self._in_limit = tokens, 0, False

    def expression(self, least: int = 0) -> Phrase:
        """An expression whose operators have at least this precedence."""
        tokens, depth = self.tokens, self._depth
        self._deepen()
        left = self._operand()
        while (level := _PRECEDENCE.get(symbol := tokens.token, -1)) >= least:
            start, parts = tokens.node(symbol), [left]
            if symbol == "?":
                while tokens.accept("?"):
                    parts += self.ended(":"), self.expression(level + 1)
            elif symbol in ("+", "-"):
                while (sign := tokens.token) in ("+", "-"):
                    tokens.take()
                    part = self.expression(level + 1)
                    parts.append(part if sign == "+" else part.like("-", part))
                symbol = "+"
            else:
                while tokens.accept(symbol):
                    parts.append(self.expression(level + (symbol != "=>")))  # `=>` groups to the right
                    if symbol not in _CHAINED:
                        break
            left = start.like(symbol, *parts)
            self._deepen()
        self._depth = depth
        return left

    def ended(self, *closing: str) -> Phrase:
        """An expression, and these tokens after it."""
        found = self.expression()
        self.tokens.expect(*closing)
        return found

    def _deepen(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.tokens.error(TOO_DEEP)

    def _operand(self) -> Phrase:
        tokens = self.tokens
        token, start = tokens.token, tokens.node("name", tokens.token)
        if token in ("true", "false"):
            return start.like("literal", int(tokens.take() == "true"), "bool")
        if is_name(token) and token not in _STRUCTURE:
            tokens.take()
            is_call = tokens.token == "(" and (
                token in FUNCTIONS or not self._in_limit
            )  # unlike `F<=k (x=1)`
            return self._call(start) if is_call else start
        if token[-1:].isdigit() and token.isascii():
            try:
                value = int(token) if token.isdigit() and len(token) < 20 else exact(token)
            except InputError as error:
                raise error.at(start.place()) from None
            return start.like("literal", value, "int" if tokens.take().isdigit() else "real")
        if tokens.accept("("):
            inner = self._bracketed()
            tokens.expect(")")
            return inner
        if token in ("!", "-"):
            return start.like(tokens.take(), self.expression(_NOT if token == "!" else _UNARY))
        raise tokens.unexpected("an expression")

    def _bracketed(self) -> Phrase:
        return self.expression()

    def _call(self, start: Phrase) -> Phrase:
        tokens, [name] = self.tokens, start.parts
        tokens.expect("(")
        if name == "func":
            name = tokens.name("a function")
            tokens.expect(",")
        parts = tokens.separated(",", self._bracketed)
        tokens.expect(")")
        return start.like("call", name, *parts)


class PropertyParser(ExpressionParser):
    """Parses properties. What madd cannot check is parsed too, so that the rest of its file can be used."""

    def _bracketed(self) -> Phrase:
        """An expression in which temporal operators may occur."""
        tokens, left = self.tokens, self.expression()
        start = tokens.node("release" if tokens.token == "R" else tokens.token)
        if tokens.token in ("U", "W", "R"):
            tokens.take()
            return start.like(start.operator, self._limits(), left, self.expression())
        return left

    def _operand(self) -> Phrase:
        tokens = self.tokens
        token, following, start = tokens.token, tokens.ahead(1), tokens.node("label")
        if is_quoted(token):
            return start.like("label", tokens.take()[1:-1])
        if token in ("F", "G", "X"):
            tokens.take()
            one = start.like("literal", 1, "int")
            limits = (Limit(">=", one), Limit("<=", one)) if token == "X" else self._limits()
            if token == "G":
                return start.like("G", limits, self.expression())
            return start.like("U", limits, start.like("literal", 1, "bool"), self.expression())
        if token in _MEASURES and self._opens_measure():
            return self._measure(start, *_MEASURES[tokens.take()])
        if token == "filter" and following == "(":
            return self._filter(start)
        if token in ("A", "E") and following == "[":
            return self._quantified(start)
        if (token, following) in (("<", "<"), ("[", "[")):
            while tokens.token and (tokens.take(), tokens.token) not in ((">", ">"), ("]", "]")):
                pass
            tokens.take()
            self._operand()
            return start.like("unsupported", "the coalitions of games")
        if token == "|":
            tokens.take()
            self._operand()
            return start.like("unsupported", "conditional probabilities")
        found = super()._operand()
        if found.operator == "call" and found.parts[0] in ("multi", "quantile"):
            return start.like("unsupported", "multi-objective queries" if token == "multi" else "quantiles")
        return found

    def _quantified(self, start: Phrase) -> Phrase:
        """A finite path has a probability above 0. So where one can settle A or E, it is a comparison of P."""
        quantifier = self.tokens.take()
        self.tokens.expect("[")
        path, is_all = self._bracketed(), quantifier == "A"
        self.tokens.expect("]")
        if path.operator not in PATHS or (
            (path.operator == "U") == is_all
            and not any(x.relation[0] == "<" and not x.reward for x in path.parts[0])
        ):
            return start.like(
                "unsupported", "CTL formulas about infinite paths, such as A [ F a ] and E [ G a ],"
            )
        chance = start.like("P", "least" if is_all else "greatest", None, path)
        return start.like(">=" if is_all else ">", chance, start.like("literal", int(is_all), "int"))

    def _opens_measure(self) -> bool:
        """P, R and S are reserved, but T and LRA may be a model's own names."""
        tokens = self.tokens
        if tokens.token in ("T", "LRA"):
            return (tokens.ahead(1), tokens.ahead(2)) == ("=", "?") or tokens.ahead(1) in ("min", "max")
        return tokens.ahead(1) in ("=", "{", "min", "max", *_ORDERS)

    def _measure(self, start: Phrase, kind: str, end: str) -> Phrase:
        tokens = self.tokens
        reward = self._reward() if kind == "R" and tokens.token == "{" else STEPS if kind == "T" else None
        if tokens.token in ("min", "max") and not end:
            end = tokens.take()
        relation = tokens.take() if tokens.token in _ORDERS else None
        if relation:
            threshold = self.expression(_SUM)
            end = end or ("min" if relation[0] == ">" else "max")  # it must hold under every policy
        else:
            tokens.expect("=", "?")
        tokens.expect("[")
        path = self._reward_path() if kind == "R" else self._bracketed()
        if kind in ("S", "LRA"):
            kind, path = "P", path.like("S", path)
        found = start.like("P" if kind == "P" else "R", _DIRECTIONS[end], reward, path)
        if relation:
            found = start.like(relation, found, threshold)
        if tokens.accept("{"):  # the older form of a filter
            states, function = self.ended("}"), "forall" if relation else "state"
            while tokens.accept("{"):
                wanted = tokens.name("min or max")
                function = function if relation else wanted if function == "state" else "range"
                tokens.expect("}")
            found = start.like("filter", function, found, states)
        tokens.expect("]")
        return found

    def _reward(self) -> str | Phrase:
        """A reward's name, or an expression for its number."""
        self.tokens.expect("{")
        reward = self.ended("}")
        return reward.parts[0] if reward.operator == "label" else reward

    def _reward_path(self) -> Phrase:
        tokens, start = self.tokens, self.tokens.node("C")
        if tokens.accept("C"):
            return start.like("C", self._limits())
        if tokens.accept("I"):
            tokens.expect("=")
            return start.like("I", self.expression(_SUM))
        return start.like("S") if tokens.accept("S") or tokens.accept("LRA") else self._bracketed()

    def _limits(self) -> tuple[Limit, ...]:
        """Those of PRISM, such as `<=5` and `[2,5]`, and of Storm, `{"time"}<=5` and `^{rew{"time"}<=5}`."""
        tokens = self.tokens
        if is_wrapped := tokens.accept("^"):
            tokens.expect("{")
        elif tokens.token not in ("{", "[", "=", *_ORDERS):
            return ()
        found = tokens.separated(",", self._limit)
        if is_wrapped:
            tokens.expect("}")
        return tuple(limit for each in found for limit in each)

    def _limit(self) -> list[Limit]:
        tokens = self.tokens
        if tokens.token in ("rew", "steps", "time"):
            tokens.take()
        reward = self._reward() if tokens.token == "{" else None
        if tokens.accept("["):
            low, high = self.ended(","), self.ended("]")
        elif tokens.token in ("=", *_ORDERS):
            relation, self._in_limit = tokens.take(), True
            low = high = self.expression(_SUM)
            self._in_limit = False
            if relation != "=":
                return [Limit(relation, low, reward)]
        else:
            raise tokens.unexpected("a bound, such as <=10")
        return [Limit(">=", low, reward), Limit("<=", high, reward)]

    def _filter(self, start: Phrase) -> Phrase:
        tokens = self.tokens
        tokens.expect("filter", "(")
        function = tokens.take() if tokens.token in _FILTERS else tokens.name("a filter, such as max")
        tokens.expect(",")
        values = self.expression()
        states = self.expression() if tokens.accept(",") else start.like("literal", 1, "bool")
        tokens.expect(")")
        return start.like("filter", _FILTERS.get(function, function), values, states)
