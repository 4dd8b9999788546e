"""Whoever could read a PostgreSQL database before can read what this format adds. It runs last."""

import sqlalchemy as sa
from alembic import op

_VIEWS = ["adjusted_bars", "corporate_actions", "index_levels", "instruments", "trading_days"]
_READERS = sa.text("""
    SELECT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = to_regclass(:name) AND a.privilege_type = :right AND a.grantee <> c.relowner
""")
# What this transaction made. A table that it only altered has kept its rights.
_NEW_TABLES = sa.text("""
    SELECT c.oid::regclass::text FROM pg_class c JOIN pg_type t ON t.oid = c.reltype
    WHERE c.relkind = 'r' AND t.xmin::text = (txid_current() % 4294967296)::text
""")


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "postgresql":
        return
    tables = list(connection.scalars(_NEW_TABLES))
    grants = [("daily_bars", "SELECT", _VIEWS)]
    grants += [("bars", right, tables) for right in ("SELECT", "INSERT", "UPDATE", "DELETE")]
    for like, right, names in grants:
        for role in connection.scalars(_READERS, {"name": like, "right": right}).all():
            statement = f"GRANT {right} ON {', '.join(names)} TO {role}"
            connection.exec_driver_sql(statement.replace("%", "%%"))
