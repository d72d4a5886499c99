import pytest

DOCUMENT = """
openapi: 3.0.3
info: {title: Library}
paths:
  /shelves/{shelf.id}/books:
    parameters:
      - $ref: '#/components/parameters/Shelf'
    get:
      operationId: books.list
      summary: List books
      parameters:
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
      responses:
        200:
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Book'}}
    post:
      operationId: addBook
      parameters:
        - {name: Idempotency-Key, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Book'}
      responses: {'204': {description: Added}}
  /covers:
    post:
      requestBody: {content: {multipart/form-data: {}}}
    get:
      parameters: [{$ref: 'other.yaml#/Size'}]
    put:
      parameters: [not a parameter]
components:
  parameters:
    Shelf: {name: shelf.id, in: path, schema: {type: integer}}
  schemas:
    Book:
      type: object
      required: [id, title]
      properties:
        id: {type: integer, readOnly: true}
        title: {type: string}
        example: {type: string, nullable: true}
        sequel: {$ref: '#/components/schemas/Book'}
"""


@pytest.fixture
async def imported(tenant, service):
    await tenant.connect("library", kind="http", baseUrl=service.url)
    return await tenant.api.ok("POST", "/api/operators/library/import", {"document": DOCUMENT, "connection": "library"})


async def test_what_cannot_be_imported_is_named_with_its_cause(imported):
    assert [method["name"] for method in imported["operator"]["methods"]] == ["books_list", "addBook"]
    assert "multipart/form-data" in imported["skipped"]["post_covers"]
    assert "outside the document" in imported["skipped"]["get_covers"]
    assert "does not follow OpenAPI" in imported["skipped"]["put_covers"]


async def test_an_imported_read_is_sent_as_the_document_says_and_held_to_its_schemas(imported, tenant, service):
    books = [{"id": 1, "title": "A", "example": None, "sequel": {"id": 2, "title": "B"}}]
    service.answers(books, [{"id": 1, "title": "A", "sequel": {"title": "B"}}])
    arguments = {"shelf_id": 3, "tags": ["a", "b"], "filter": {"year": 1999}}
    data = {"operator": "library", "method": "books_list"}
    assert await tenant.output_of("operator", arguments=arguments, **data) == books
    assert service.requests[0].path == "/shelves/3/books"
    assert dict(service.requests[0].query) == {"tags": "a,b", "filter[year]": "1999"}
    assert "0.sequel" in await tenant.error_of("operator", arguments=arguments, **data)
    assert "wrong: limit" in await tenant.error_of("operator", arguments=arguments | {"limit": 0}, **data)


async def test_an_imported_write_needs_sign_off_and_gets_its_idempotency_key(imported, tenant, service):
    service.answers((204, ""))
    arguments = {"shelf_id": 3, "body": {"title": "A"}}
    run = await tenant.run_node("operator", operator="library", method="addBook", arguments=arguments)
    assert (await tenant.decide(run)).status == "completed"
    (sent,) = service.requests
    assert (sent.json, len(sent.headers["Idempotency-Key"])) == ({"title": "A"}, 32)


async def test_an_operator_that_is_read_can_be_saved_again(imported, tenant):
    operator = (await tenant.api.ok("GET", "/api/operators/library"))["operator"]
    assert (await tenant.api.ok("PUT", "/api/operators/copy", operator))["operator"] == operator
    await tenant.api.ok("DELETE", "/api/operators/library")
    assert [each["name"] for each in (await tenant.api.ok("GET", "/api/operators"))["operators"]] == ["copy"]


async def test_sealflows_own_description_imports(tenant):
    body = {"document": await tenant.api.ok("GET", "/openapi.json"), "connection": "self"}
    imported = await tenant.api.ok("POST", "/api/operators/self/import", body)
    assert imported["skipped"] == {}
    assert len(imported["operator"]["methods"]) > 20


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"document": {"swagger": "2.0", "paths": {}}}, "convert a Swagger 2"),
        ({"document": DOCUMENT, "operations": ["addBok"]}, "did you mean 'addBook'"),
        ({"document": DOCUMENT, "operations": ["addBook", "post_covers"]}, "multipart"),
    ],
)
async def test_an_import_that_cannot_give_what_was_asked_saves_nothing(tenant, body, cause):
    reply = await tenant.api.send("POST", "/api/operators/library/import", body | {"connection": "library"})
    assert cause in reply.json["error"]
    assert (await tenant.api.ok("GET", "/api/operators"))["operators"] == []
