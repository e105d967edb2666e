version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/outrigger/v1/play.proto]
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    opt:
      - annotateFilesWithVersion=false
      - enumsAsLiterals=true
      - importSuffix=.js
      - oneof=unions-value
      - outputJsonMethods=false
      - outputPartialMethods=false
      - outputServices=false
      # With a plain object, a table's key could be `__proto__`.
      - useMapType=true
