openapi: 3.0.3
info:
  title: BufferBridge ingress
  version: "1"
  description: >-
    Takes messages for a scheduler's buffer. 202 means that the buffer has confirmed them.
    After a 503 or no answer, send the request again with the same Idempotency-Key.
    A scheduler that has `verify` also takes a POST with its sender's signature in place of the token.
servers:
  - url: http://127.0.0.1:8235
security:
  - token: []
paths:
  /v1/schedulers/{name}/messages:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: postMessage
      summary: Store one message
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - {name: Bufferbridge-Delay, in: header, schema: {type: string, example: 1h30m}, description: How long the message waits. Only on the store.}
        - {name: Bufferbridge-Not-Before, in: header, schema: {type: string, format: date-time}, description: The earliest time of delivery. Only on the store.}
        - {name: Bufferbridge-Group, in: header, schema: {type: string}, description: The messages of a group are sent in order. Percent-encoded.}
        - {name: Bufferbridge-Keys, in: header, schema: {type: string}, description: "Up to 64 keys, each percent-encoded, with commas between."}
        - {name: Bufferbridge-Tag, in: header, schema: {type: string}, description: Percent-encoded.}
        - {name: Bufferbridge-Properties, in: header, schema: {type: string, example: a=1&b=2}, description: In the form of a URL's query.}
        - {name: Bufferbridge-Timestamp, in: header, schema: {type: string, format: date-time}, description: When the message was first published. Its age counts from then.}
      requestBody:
        description: The message's body, up to the scheduler's max_body. Its Content-Type is kept for an HTTP target.
        content:
          "*/*": {}
      responses:
        "202":
          description: The buffer has the message.
          headers:
            Location: {schema: {type: string}, description: The message's path. Only on the store.}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Acceptance"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "408": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "415": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Unavailable"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/schedulers/{name}/messages/batch:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: postBatch
      summary: Store up to 1,000 messages, of up to 16 MiB in all
      description: The store takes all of them or none. A broker may have taken some of a batch that fails.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: array, minItems: 1, maxItems: 1000, items: {$ref: "#/components/schemas/Item"}}
          application/x-ndjson:
            schema: {type: string, description: One Item on each line.}
      responses:
        "202":
          description: The buffer has every message. They are listed in the request's order.
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                additionalProperties: false
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/Acceptance"}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "408": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "415": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Unavailable"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/schedulers/{name}/messages/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getMessage
      summary: Tell what has become of a message. Only on the store
      responses:
        "200": {$ref: "#/components/responses/Standing"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: cancelMessage
      summary: Cancel a message that is waiting or deferred. Only on the store
      responses:
        "200": {$ref: "#/components/responses/Standing"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "422": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}, description: The scheduler's name.}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      schema: {type: string, maxLength: 255}
      description: Within the dedup_window, a repeat gets the first id and is not stored. In a batch it covers each message by its position. Only on the store.
  responses:
    Standing:
      description: The message's state.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Standing"}
    Problem:
      description: The request is at fault, and repeating it will not help.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unavailable:
      description: The buffer or the message's key is full, or the buffer did not confirm. Send the request again.
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
  schemas:
    Acceptance:
      type: object
      required: [id, repeat]
      additionalProperties: false
      properties:
        id: {type: string, description: The message's id in the buffer. NSQ gives none without an envelope.}
        repeat: {type: boolean, description: The message had been stored before.}
    Item:
      type: object
      description: Give one of body and body_base64. The other fields are those of the single message's headers, without percent-encoding.
      additionalProperties: false
      properties:
        body: {description: "A string is the body's text. Any other JSON is itself the body, with the type application/json."}
        body_base64: {type: string, format: byte}
        content_type: {type: string}
        message_group: {type: string}
        keys: {type: array, maxItems: 64, items: {type: string}}
        tag: {type: string}
        properties: {type: object, additionalProperties: {type: string}}
        idempotency_key: {type: string, maxLength: 255}
        delay: {type: string, example: 1h30m}
        not_before: {type: string, format: date-time}
    Standing:
      type: object
      required: [id, state, accepted_at]
      additionalProperties: false
      properties:
        id: {type: string}
        state: {type: string, enum: [waiting, deferred, sending, sent, dead, diverted, dropped, cancelled, discarded]}
        accepted_at: {type: string, format: date-time}
        not_before: {type: string, format: date-time, description: For a deferred message.}
        ended_at: {type: string, format: date-time, description: For a message that is dead or has left.}
        reason: {type: string, description: Why a dead message was given up.}
    Problem:
      type: object
      required: [code, error]
      additionalProperties: false
      properties:
        code:
          type: string
          enum: [malformed, unauthorized, no_such_route, no_such_scheduler, no_such_message, too_slow, too_late, too_large, encoded,
                 unsupported, key_reused, refused, key_full, full, unavailable]
        error: {type: string, description: The cause in words. It may change between releases.}
