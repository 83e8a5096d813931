package marklogictest

import (
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const dslType = "application/vnd.marklogic.querydsl+javascript"

// queryRows answers POST /v1/rows.
func (s *Server) queryRows(x *exchange) error {
	err := x.checkParameters("output", "column-types", "row-format", "node-columns", "bind:", "timestamp", "database", "optimize", "tracelabel")
	if err != nil {
		return err
	}
	style, err := s.styleOf(x)
	if err != nil {
		return err
	}
	steps, err := parsePlan(x)
	if err != nil {
		return err
	}
	bindings, err := parseBindings(x.request.Query)
	if err != nil {
		return err
	}
	db, err := s.databaseOf(x)
	if err != nil {
		return err
	}
	timestamp, stale, err := s.timestampOf(x)
	if err != nil {
		return err
	}
	s.mu.Lock()
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	s.mu.Unlock()
	readView := func(name viewName) (relation, error) { return s.readView(db, name, timestamp) }
	result, err := query{readView, bindings, random}.run(steps)
	if err != nil {
		return err
	}
	if stale {
		if !s.opts.StaleTimestampIsEmpty {
			return queryError("XDMP-OLDSTAMP", "Timestamp too old for forest")
		}
		result.rows = func(func([]value, error) bool) {}
	}
	x.w.Header().Set("ML-Effective-Timestamp", strconv.FormatUint(timestamp, 10))
	return s.sendResult(x, result, style, random)
}

func parsePlan(x *exchange) ([]node, error) {
	switch given := x.mediaType("Content-Type"); given {
	case dslType:
		return parseDSL(x.request.Body)
	case jsonType:
		return parseSerialized(x.request.Body)
	default:
		return nil, refusal(http.StatusUnsupportedMediaType, "REST-INVALIDMIMETYPE", "a plan must be %s or %s, not %q", dslType, jsonType, given)
	}
}

// parseBindings reads bind:NAME, bind:NAME:TYPE and bind:NAME@LANGUAGE.
func parseBindings(parameters url.Values) (map[string]value, error) {
	bindings := map[string]value{}
	for parameter, texts := range parameters {
		binding, ok := strings.CutPrefix(parameter, "bind:")
		if !ok {
			continue
		}
		name, typeName, typed := strings.Cut(binding, ":")
		if !typed {
			name, _, _ = strings.Cut(name, "@")
			typeName = "string"
		}
		bindingType, known := dataTypes[typeName]
		if !known {
			return nil, invalidParameter("%s: the stand-in has no type %q; write types without a prefix", parameter, typeName)
		}
		if _, bound := bindings[name]; bound || len(texts) > 1 {
			return nil, invalidParameter("%s is bound twice", name)
		}
		var err error
		if bindings[name], err = bindingType.cast(texts[0]); err != nil {
			return nil, err
		}
	}
	return bindings, nil
}

// timestampOf returns the snapshot that a request reads, and whether a merge has removed it.
func (s *Server) timestampOf(x *exchange) (timestamp uint64, stale bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !x.request.Query.Has("timestamp") {
		return s.now, false, nil
	}
	given := x.request.Query.Get("timestamp")
	if timestamp, err = strconv.ParseUint(given, 10, 64); err != nil {
		return 0, false, invalidParameter("timestamp is %q, which is not a whole number", given)
	}
	return timestamp, timestamp < s.mergedAt, nil
}
