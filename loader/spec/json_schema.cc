#include "loader/spec/json_schema.h"

#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"
#include "loader/spec/validate.h"
#include "loader/transforms/step.h"
#include "values/names.h"

namespace sureload {
namespace {

// All but the words of enums, and what the registries give.
constexpr std::string_view kSchemaFrame = R"json({
  "$schema": "https://json-schema.org/draft/2020-12/schema", "title": "sureload spec",
  "description": "A dataset for sureload. See spec.md.", "type": "object",
  "additionalProperties": false,
  "properties": {
    "root": {
      "description": "The data's folder, or an http(s):// or s3:// prefix.", "type": "string"},
    "shards": {
      "description": "Tar files below the root, as in train-*.tar. Field paths then name their members.",
      "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
    "samples": {
      "description": "A CSV, TSV or JSON Lines table with a row for each sample.",
      "anyOf": [
        {"type": "string"},
        {
          "description": "Or COCO annotations.", "type": "object", "additionalProperties": false,
          "properties": {"coco": {"type": "string"}}, "required": ["coco"]}]},
    "encoding": {
      "description": "Of the samples table, such as windows-1252. UTF-8 if left out.",
      "type": "string"},
    "manifest": {"description": "The checksums that `sureload index` writes.", "type": "string"},
    "require_manifest": {
      "description": "If false, a manifest that does not exist yet is done without.", "type": "boolean"},
    "listing": {
      "description": "found lets files be left out; manifest takes only those that it lists.",
      "default": "complete"},
    "exclude": {
      "description": "A list of sample names or file paths to leave out.", "type": "string"},
    "include": {
      "description": "A list of the only sample names or file paths to take.", "type": "string"},
    "split": {
      "description": "A share of the samples, by a hash.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "part": {
          "description": "[from, to].", "type": "array", "items": {"$ref": "#/$defs/probability"},
          "minItems": 2, "maxItems": 2},
        "by": {"description": "What is hashed, as in {route}.", "type": "string"}},
      "required": ["part"]},
    "weights": {
      "description": "Draws samples with replacement, by a column such as {weight}.",
      "anyOf": [
        {"type": "string"},
        {
          "description": "Or each class equally often.", "type": "object",
          "additionalProperties": false,
          "properties": {"balance": {"description": "A field, or a pattern.", "type": "string"}},
          "required": ["balance"]}]},
    "augment": {
      "description": "Steps that move all fields with a role together.",
      "anyOf": [
        {"$ref": "#/$defs/transform"},
        {"type": "array", "items": {"$ref": "#/$defs/transform"}}]},
    "fields": {
      "description": "The parts of a sample, by name.", "type": "object", "minProperties": 1,
      "additionalProperties": {"$ref": "#/$defs/field"}},
    "policy": {
      "description": "What to do with bad samples.",
      "anyOf": [
        {"$ref": "#/$defs/on_bad"},
        {
          "description": "The policy.", "type": "object", "additionalProperties": false,
          "properties": {
            "on_bad": {"$ref": "#/$defs/on_bad"},
            "rules": {
              "description": "The first that matches, and can be done, wins.",
              "anyOf": [
                {"$ref": "#/$defs/rule"},
                {"type": "array", "items": {"$ref": "#/$defs/rule"}}]},
            "budget": {
              "description": "When to stop the run.",
              "anyOf": [
                {"enum": ["none", null]},
                {
                  "description": "The budget.", "type": "object", "additionalProperties": false,
                  "properties": {
                    "fraction": {
                      "description": "The share of the window that may be rejected.",
                      "type": "number", "minimum": 0, "maximum": 1},
                    "window": {
                      "description": "How many of the last samples count.", "type": "integer",
                      "minimum": 1},
                    "total": {
                      "description": "The most rejections in an epoch.", "type": "integer",
                      "minimum": 0}}}]}}}]},
    "io": {
      "description": "Retries and deadlines.", "type": "object", "additionalProperties": false,
      "properties": {
        "retries": {
          "description": "Further tries at a file.", "type": "integer", "minimum": 0,
          "maximum": 100},
        "backoff": {
          "description": "Seconds before the first retry.", "type": "number", "minimum": 0,
          "maximum": 3600},
        "timeout": {
          "description": "Seconds for one try.", "type": "number", "exclusiveMinimum": 0,
          "maximum": 1000000},
        "concurrency": {
          "description": "The most reads in flight.", "type": "integer", "minimum": 1,
          "maximum": 4096},
        "patience": {
          "description": "Seconds for which a busy or silent server is tried again.",
          "type": "number", "minimum": 0, "maximum": 1000000},
        "token_variable": {
          "description": "The environment variable that holds a bearer token for HTTP.",
          "type": "string"},
        "requester_pays": {"description": "Accept an S3 bucket's charges.", "type": "boolean"}}},
    "cache": {
      "description": "A local copy of what was read, or decoded.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "path": {"description": "Its folder.", "type": "string"},
        "bytes": {"description": "The most that it may hold.", "$ref": "#/$defs/bytes"},
        "store": {"description": "Whether it keeps the files, or what they decode to.",
          "enum": ["files", "decoded"], "default": "files"}},
      "required": ["path", "bytes"]},
    "prefetch": {
      "description": "Bounds on the batches in the making.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "batches": {"description": "How many.", "type": "integer", "minimum": 1},
        "bytes": {"$ref": "#/$defs/bytes"}}},
    "limits": {
      "description": "Larger files are rejected as too_large.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "file_bytes": {"$ref": "#/$defs/bytes"},
        "decoded_bytes": {"$ref": "#/$defs/bytes"},
        "pixels": {"description": "For one image.", "type": "integer", "minimum": 1}}}},
  "required": ["fields"],
  "$defs": {
    "field": {
      "description": "One of path, paths, value, class and matrix gives its source.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "path": {
          "description": "A file's pattern, as in {route}/rgb/{frame}.jpg.", "type": "string"},
        "paths": {
          "description": "Several files, which are joined.",
          "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
        "value": {"description": "A column or placeholder, as in {speed}.", "type": "string"},
        "class": {"description": "Text to number, as in {label}.", "type": "string"},
        "matrix": {"description": "The field whose map from augment this is.", "type": "string"},
        "classes": {
          "description": "The classes in order: a list, or a file.", "type": ["string", "array"]},
        "join": {"description": "How the files of paths are joined."},
        "format": {"description": "auto goes by content."},
        "color": {"description": "stored keeps palette ids and depth as they are."},
        "exif": {"description": "Whether to turn images upright."},
        "dtype": {
          "description": "The type of raw, table, json and value fields.", "$ref": "#/$defs/dtype"},
        "columns": {
          "description": "Values in a row of raw data or of a table.", "type": "integer", "minimum": 1},
        "key": {
          "description": "A file's array, its points' columns, or a dotted path into JSON.",
          "type": ["string", "integer"]},
        "names": {
          "description": "The words of a table, in order: a list, or a file.",
          "type": ["string", "array"]},
        "pages": {
          "description": "Of a TIFF: all, or one, counted from 0. Of an animation: 0.",
          "anyOf": [{"const": "all"}, {"type": "integer", "minimum": 0}]},
        "header": {
          "description": "Whether lines of words at a table's start are a header.", "type": "boolean"},
        "allow_empty": {"description": "Admits raw data with no rows.", "type": "boolean"},
        "check": {"$ref": "#/$defs/check"},
        "channels": {"description": "The axis that an image's channels are stored on."},
        "role": {"description": "What it holds, and so how augment moves it."},
        "coordinates": {
          "description": "How boxes and points are written.", "type": "object",
          "additionalProperties": false,
          "properties": {
            "format": {"description": "Of boxes."},
            "normalized": {"description": "In shares of the image's sides.", "type": "boolean"},
            "columns": {"description": "Those that hold them.", "$ref": "#/$defs/spans"},
            "visibility": {
              "description": "The column that becomes 0 for a keypoint that leaves the image.",
              "type": "integer", "minimum": 0},
            "mirrored": {
              "description": "For each keypoint, its twin on the other side.",
              "$ref": "#/$defs/spans"}}},
        "background": {
          "description": "What lies outside an image or a mask.", "type": ["number", "string"]},
        "rows_of": {"description": "The field whose rows these belong to.", "type": "string"},
        "views": {
          "description": "How often transform is drawn.", "type": "integer", "minimum": 1,
          "maximum": 64},
        "transform": {
          "description": "Steps, applied in order after the checks.",
          "anyOf": [
            {"$ref": "#/$defs/transform"},
            {"type": "array", "items": {"$ref": "#/$defs/transform"}}]},
        "reduce": {"description": "Lets libjpeg decode at a smaller size.", "type": "boolean"},
        "collate": {"description": "How samples are batched."},
        "pad_value": {"description": "What pad fills with.", "type": "number"}},
      "oneOf": [
        {"required": ["path"]},
        {"required": ["paths"]},
        {"required": ["value"]},
        {"required": ["class"]},
        {"required": ["matrix"]}]},
    "check": {
      "description": "Rules for the decoded field.", "type": "object",
      "additionalProperties": false,
      "properties": {}},
    "transform": {
      "anyOf": [
        {},
        {
          "description": "One step.", "type": "object", "additionalProperties": false,
          "properties": {},
          "minProperties": 1, "maxProperties": 1}]},
    "rule": {
      "description": "What to do about one kind of fault.", "type": "object",
      "additionalProperties": false,
      "properties": {
        "field": {"description": "Any field, if left out.", "type": "string"},
        "reason": {
          "description": "Any reason, if left out.",
          "anyOf": [
            {"$ref": "#/$defs/reason"},
            {"type": "array", "items": {"$ref": "#/$defs/reason"}}]},
        "action": {"description": "See policy.md."},
        "value": {"description": "What fill puts in.", "type": "number"}},
      "required": ["action"]},
    "on_bad": {"description": "What to do where no rule matches."},
    "reason": {},
    "dtype": {},
    "span": {
      "type": ["integer", "string"], "pattern": "^ *(-?[0-9]+)? *(\\.\\.)? *(-?[0-9]+)? *$"},
    "range": {
      "type": "array",
      "items": {"type": ["number", "string", "null"]},
      "minItems": 2, "maxItems": 2},
    "sides": {
      "type": ["integer", "array"], "minimum": 1,
      "items": {"type": "integer", "minimum": 1},
      "minItems": 1, "maxItems": 2},
    "bytes": {
      "description": "As in 4096, 500MB or 2GiB.", "type": ["integer", "string"], "minimum": 1,
      "pattern": "^[0-9.eE+]+ *([kKmMgGtT][iI]?)?[bB]?$"},
    "spans": {
      "anyOf": [{"$ref": "#/$defs/span"}, {"type": "array", "items": {"$ref": "#/$defs/span"}}]},
    "probability": {"type": "number", "minimum": 0, "maximum": 1},
    "numbers": {"type": ["number", "array"], "items": {"type": "number"}, "minItems": 1},
    "interval": {
      "type": ["number", "array"], "items": {"type": "number"}, "minItems": 1, "maxItems": 2},
    "interpolation": {},
    "resampled_size": {
      "anyOf": [
        {"$ref": "#/$defs/sides"},
        {
          "description": "The same, by name.", "type": "object", "additionalProperties": false,
          "properties": {
            "size": {"$ref": "#/$defs/sides"},
            "interpolation": {"$ref": "#/$defs/interpolation"}}}]},
    "size": {
      "anyOf": [
        {"$ref": "#/$defs/sides"},
        {
          "description": "The same, by name.", "type": "object", "additionalProperties": false,
          "properties": {"size": {"$ref": "#/$defs/sides"}}}]}}})json";

void AddWords(SpecJson& definitions) {
  SpecJson& field = definitions["field"]["properties"];
  field["join"]["enum"] = kNamesOf<Join>;
  field["format"]["enum"] = kNamesOf<Format>;
  field["color"]["enum"] = kNamesOf<Color>;
  field["exif"]["enum"] = kNamesOf<Exif>;
  field["collate"]["enum"] = kNamesOf<Collate>;
  field["channels"]["enum"] = kNamesOf<ChannelAxis>;
  field["role"]["enum"] = kNamesOf<Role>;
  field["coordinates"]["properties"]["format"]["enum"] = kNamesOf<BoxFormat>;
  definitions["interpolation"]["enum"] = kNamesOf<Interpolation>;
  definitions["reason"]["enum"] = kNamesOf<Reason>;
  definitions["dtype"]["enum"] = kNamesOf<DType>;
  definitions["rule"]["properties"]["action"]["enum"] = kNamesOf<Action>;
  for (const auto& [action, name] : Spelling<Action>::kEntries) {
    if (Rejects(action)) definitions["on_bad"]["enum"].push_back(name);
  }
}

}  // namespace

std::string SpecSchema() {
  SpecJson schema = SpecJson::parse(kSchemaFrame);
  SpecJson& definitions = schema["$defs"];
  AddWords(definitions);
  schema["properties"]["listing"]["enum"] = kNamesOf<ListingRule>;
  for (const CheckType* check : AllChecks())
    definitions["check"]["properties"][std::string(check->key)] = SpecJson::parse(check->schema);
  SpecJson& forms = definitions["transform"]["anyOf"];
  for (const StepType* step : AllSteps()) {
    if (step->bare != nullptr) forms[0]["enum"].push_back(step->name);
    if (step->read != nullptr)
      forms[1]["properties"][std::string(step->name)] = SpecJson::parse(step->schema);
  }
  return schema.dump(2) + "\n";
}

}  // namespace sureload
