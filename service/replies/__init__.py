"""The shape of each JSON reply of the HTTP API. The server, the client and the dashboard's types all use these.

They are TypedDicts, so a reply is a plain dict that nothing validates in production. mypy checks the code that builds
one, and the tests check every reply that they get. Pydantic, which writes their schemas, needs the `TypedDict` of
`typing_extensions` on Python 3.11.
"""
