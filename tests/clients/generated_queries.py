"""Seeded queries in the SQL that means the same to Nerite, SQLite and DuckDB.

That is small integers, NULLs, joins, grouping, windows, set operations, and subqueries correlated
to any depth.
"""

import os
import random
import sqlite3
from collections import Counter

import pymysql

QUERIES_PER_SEED = 100
SEEDS = range(int(os.environ.get("NERITE_TEST_SEEDS", "3")))
TABLES = {"r": 7, "s": 6, "t": 4, "nothing_in": 0}
# Each query runs with every optimization, and again without one of these.
DISABLED = [
    "all",
    "join_order",
    "join_operator",
    "join_key_filters,filter_operator",
    "window_operator,distinct_grouping,quick_planning",
]
COLUMNS = ("a", "b", "c")
JOINS = ["JOIN", "LEFT JOIN"]
MATCHES = ["=", "=", "=", "<"]
FRAME_STARTS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW"]
if sqlite3.sqlite_version_info >= (3, 39):
    JOINS += ["RIGHT JOIN", "FULL JOIN"]
    MATCHES += ["IS NOT DISTINCT FROM"]


class Generator:
    in_widths = (1, 1, 1, 2)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.aliases = 0
        self.ctes = []

    def chance(self, probability):
        return self.random.random() < probability

    def rows(self, count):
        cells = ["NULL", "0", "1", "1", "2", "3"]
        rows = ([self.pick(cells), self.pick(cells), self.pick("012")] for _ in range(count))
        return ", ".join(f"({', '.join(row)})" for row in rows)

    def value(self, own, outer, depth):
        """`own` holds this query's columns, and `outer` those of the queries around it."""
        roll = self.random.random()
        if roll < 0.55:
            return self.pick(outer if outer and self.chance(0.3) else own or ["1"])
        if roll < 0.68:
            return self.pick(["0", "1", "2", "NULL"])
        left, right = (self.value(own, outer, 0) for _ in range(2))
        if roll < 0.76 or (depth == 0 and roll < 0.9):
            return f"({left} {self.pick('+-*')} {right})"
        if roll < 0.8 or depth == 0:
            return f"coalesce({left}, {right})"
        if roll < 0.86:
            return f"CASE WHEN {self.predicate(own, outer, depth)} THEN {left} ELSE {right} END"
        if roll < 0.9:
            return f"CAST(({self.predicate(own, outer, depth)}) AS INT)"
        return f"({self.scalar_query(own + outer, depth - 1)})"

    def predicate(self, own, outer, depth):
        roll = self.random.random()
        negation = self.pick(["", "NOT "])
        if roll < 0.2:
            left, right = self.predicate(own, outer, depth), self.predicate(own, outer, 0)
            return f"{negation}({left} {self.pick(['AND', 'OR'])} {right})"
        if depth > 0 and roll < 0.35:
            query = self.query(1, own + outer, depth - 1)
            # Directly under EXISTS, SQLite drops a DISTINCT that an OFFSET depends on.
            if query.endswith("OFFSET 1"):
                query = f"SELECT * FROM ({query}) skipped"
            return f"{negation}EXISTS ({query})"
        if depth > 0 and roll < 0.55:
            width = self.pick(self.in_widths)
            operand = ", ".join(self.value(own, outer, 0) for _ in range(width))
            return f"({operand}) {negation}IN ({self.query(width, own + outer, depth - 1)})"
        if roll < 0.62:
            return f"{self.value(own, outer, depth)} IS {negation}NULL"
        if own and outer and roll < 0.85:
            return f"{self.pick(own)} {self.pick(MATCHES)} {self.pick(outer)}"
        operator = self.pick(["=", "=", "<", ">=", "<>"])
        return f"{self.value(own, outer, 0)} {operator} {self.value(own, outer, depth)}"

    def table(self, outer, depth):
        self.aliases += 1
        alias = f"x{self.aliases}"
        source = self.pick(["r", "r", "s", "s", "t", "t", "nothing_in", *self.ctes * 4])
        if depth > 0 and self.chance(0.2):
            source = f"({self.query(3, outer, depth - 1)})"
        return f"{source} {alias}", [f"{alias}.{column}" for column in COLUMNS]

    def source(self, outer, depth):
        text, own = self.table(outer, depth)
        if self.chance(0.3):
            right, columns = self.table(outer, depth)
            condition = f"{self.pick(own)} {self.pick(MATCHES)} {self.pick(columns)}"
            own = own + columns
            if self.chance(0.3):
                condition += f" AND {self.predicate(own, outer, 0)}"
            text += f" {self.pick(JOINS)} {right} ON {condition}"
        if self.chance(0.75):
            text += f" WHERE {self.predicate(own, outer, depth)}"
        return text, own

    def aggregate(self, own, outer):
        argument = self.pick(own)
        if self.chance(0.3):
            argument += f" + {self.value(own, outer, 0)}"
        name = self.pick(["count", "sum", "min", "max"])
        return self.pick(["count(*)", f"{name}(DISTINCT {argument})", *[f"{name}({argument})"] * 3])

    def window(self, own):
        call = self.pick(["rank()", "dense_rank()", "count(*)", f"sum({self.pick(own)})"])
        partition = self.pick(["", f"PARTITION BY {self.pick(own)}"])
        order = f"ORDER BY {self.pick(own)} {self.pick(['', 'DESC'])}"
        if self.chance(0.4):
            call = f"{self.pick(['count', 'sum', 'min', 'max'])}({self.pick(own)})"
            end = self.pick(["CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"])
            order += f" RANGE BETWEEN {self.pick(FRAME_STARTS)} AND {end}"
        return f"{call} OVER ({partition} {order})"

    def scalar_query(self, outer, depth):
        if self.chance(0.3):
            return f"{self.select(1, outer, depth)} ORDER BY 1 {self.pick(['', 'DESC'])} LIMIT 1"
        text, own = self.source(outer, depth)
        having = f" HAVING {self.aggregate(own, outer)} < 2" if self.chance(0.15) else ""
        return f"SELECT {self.aggregate(own, outer)} FROM {text}{having}"

    def select(self, width, outer, depth):
        text, own = self.source(outer, depth)
        if self.chance(0.3):
            keys = self.random.sample(own, self.pick([0, 1, 1, 2]))
            items = [self.aggregate(own, outer) for _ in range(width)]
            if keys:
                items[0] = self.value(keys, outer, depth)
                text += f" GROUP BY {', '.join(keys)}"
                if self.chance(0.3):
                    text += f" HAVING {self.predicate(keys, outer, depth)}"
        else:
            items = [self.value(own, outer, depth) for _ in range(width)]
            if self.chance(0.12):
                items[-1] = self.window(own)
        named = ", ".join(f"{item} AS {COLUMNS[at]}" for at, item in enumerate(items))
        return f"SELECT {self.pick(['', '', '', 'DISTINCT '])}{named} FROM {text}"

    def query(self, width, outer, depth):
        text = self.select(width, outer, depth)
        if self.chance(0.15):
            operation = self.pick(["UNION", "UNION ALL", "INTERSECT", "EXCEPT"])
            text += f" {operation} {self.select(width, outer, depth)}"
        if self.chance(0.12):
            order = ", ".join(f"{at + 1} {self.pick(['', 'DESC'])}" for at in range(width))
            text += f" ORDER BY {order} LIMIT {self.pick('0123')} OFFSET {self.pick('001')}"
        return text

    def statement(self):
        self.ctes, prefix = [], ""
        if self.chance(0.15):
            prefix = f"WITH w AS ({self.query(3, [], 0)}) "
            self.ctes = ["w"]
        return prefix + self.query(self.pick([1, 2, 3]), [], self.pick([1, 1, 2]))


def compare(cursor, generator, execute):
    """`execute` gives the other engine's rows, or None if it cannot run the statement."""
    for name, count in TABLES.items():
        statements = [f"CREATE TABLE {name} (a INT, b INT, c INT NOT NULL)"]
        if count:
            statements.append(f"INSERT INTO {name} VALUES {generator.rows(count)}")
        for statement in statements:
            execute(statement)
            cursor.execute(statement)

    faults, offered, compared = [], 0, 0
    while offered < QUERIES_PER_SEED:
        query = generator.statement()
        if (expected := execute(query)) is None:
            continue
        offered += 1
        try:
            for disabled in ["", DISABLED[offered % len(DISABLED)]]:
                cursor.execute("SET disabled_optimizations = %s", [disabled])
                cursor.execute(query)
                if (actual := Counter(cursor.fetchall())) != Counter(expected):
                    difference = f"gave {dict(actual)}\n  not {dict(Counter(expected))}"
                    faults.append(f"{query}\n  without [{disabled}] {difference}")
            compared += 1
        except pymysql.Error as error:
            if error.args[0] != pymysql.constants.ER.NOT_SUPPORTED_YET:
                faults.append(f"{query}\n  without [{disabled}] {error}")
    assert not faults, "\n".join(sorted(faults, key=len))
    assert compared >= QUERIES_PER_SEED * 0.95
