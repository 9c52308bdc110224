"""What tests do with a cursor."""

import pymysql
import pytest


def one(cursor, sql):
    cursor.execute(sql)
    ((value,),) = cursor.fetchall()
    return value


def refusal(cursor, sql):
    """The message of the server's error."""
    with pytest.raises(pymysql.MySQLError) as caught:
        cursor.execute(sql)
    code, message = caught.value.args
    assert code < 2000, f"lost the server: {message}"
    return message


def rows(cursor, sql="SELECT * FROM t ORDER BY 1"):
    cursor.execute(sql)
    return list(cursor.fetchall())


def records(cursor, sql):
    cursor.execute(sql)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
