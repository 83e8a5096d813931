package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Action is one action of a bulk request.
type Action struct {
	Verb        string `json:"-"`
	Index       string `json:"_index"`
	ID          string `json:"_id"`
	Version     int64  `json:"version"`
	VersionType string `json:"version_type"`
	// IfSeqNo and IfPrimaryTerm are a condition, which never holds here.
	IfSeqNo       *int64 `json:"if_seq_no"`
	IfPrimaryTerm int64  `json:"if_primary_term"`
	Source        string `json:"-"`
}

// Item is the answer to an action.
type Item struct {
	Index        string `json:"_index,omitempty"`
	Status       int    `json:"status"`
	Error        Error  `json:"error,omitzero"`
	FailureStore string `json:"failure_store,omitempty"`
}

// Error is an error in a reply.
type Error struct {
	Type      string `json:"type"`
	Reason    string `json:"reason"`
	CausedBy  *Error `json:"caused_by,omitempty"`
	IndexUUID string `json:"index_uuid,omitempty"`
}

// Document is a stored document.
type Document struct {
	Source  string
	Version int64
}

type index struct {
	uuid, history string
	// documents keeps a deleted one's version, with no source.
	documents map[string]Document
	// searchable is what documents held at the last refresh.
	searchable map[string]Document
}

// Documents returns what an index holds, by id.
func (s *Server) Documents(name string) map[string]Document {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.indices[name].live()
}

func (x *index) live() map[string]Document {
	live := map[string]Document{}
	if x != nil {
		for id, d := range x.documents {
			if d.Source != "" {
				live[id] = d
			}
		}
	}
	return live
}

// parseBulk refuses what makes a real server refuse a whole request.
func parseBulk(body []byte) (actions []Action, _ error) {
	text, terminated := strings.CutSuffix(string(body), "\n")
	if !terminated {
		return nil, errors.New("the body does not end in a newline")
	}
	for lines := strings.Split(text, "\n"); len(lines) > 0; lines = lines[1:] {
		var line map[string]Action
		decoder := json.NewDecoder(strings.NewReader(lines[0]))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&line); err != nil || len(line) != 1 || !json.Valid([]byte(lines[0])) {
			return nil, errors.Join(fmt.Errorf("bad action line %q", lines[0]), err)
		}
		for verb, a := range line {
			a.Verb = verb
			if verb != "delete" && len(lines) > 1 {
				lines = lines[1:]
				a.Source = lines[0]
			}
			if !a.valid() {
				return nil, fmt.Errorf("invalid action %+v", a)
			}
			actions = append(actions, a)
		}
	}
	return actions, nil
}

func (a Action) valid() bool {
	if a.Index == "" || a.ID == "" || len(a.ID) > 512 || a.Version < 0 || (a.Version > 0) != (a.VersionType != "") {
		return false
	}
	hasSource := json.Valid([]byte(a.Source))
	return a.Verb == "delete" || (a.Verb == "index" && hasSource) || (a.Verb == "create" && hasSource && a.Version == 0)
}

func (s *Server) bulk(c call) (int, object) {
	items := make([]map[string]Item, len(c.actions))
	for i, a := range c.actions {
		var item Item
		if s.options.OnAction != nil {
			item = s.options.OnAction(a)
		}
		if item.Status == 0 {
			item = s.applyThroughAlias(a)
		}
		items[i] = map[string]Item{a.Verb: item}
	}
	return http.StatusOK, object{"items": items}
}

// Apply does what a request would that comes late.
func (s *Server) Apply(actions ...Action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range actions {
		s.applyThroughAlias(a)
	}
}

// ForgetDeletes drops the versions of deleted documents, as a server does after index.gc_deletes.
func (s *Server) ForgetDeletes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.indices {
		x.documents = x.live()
	}
}

func (s *Server) applyThroughAlias(a Action) Item {
	a.Index = s.writeIndex(a.Index)
	item := s.apply(a)
	item.Index = a.Index
	return item
}

func (s *Server) apply(a Action) Item {
	if s.indices[a.Index] == nil {
		if a.Verb == "delete" && a.VersionType == "" {
			return Item{Status: http.StatusNotFound, Error: Error{Type: "index_not_found_exception", Reason: "no such index"}}
		}
		s.create(a.Index)
	}
	if a.IfSeqNo != nil {
		return Item{Status: http.StatusConflict, Error: Error{Type: "version_conflict_engine_exception", IndexUUID: s.indices[a.Index].uuid}}
	}
	if field := metadataField(a.Source); field != "" {
		return Item{Status: http.StatusBadRequest, Error: Error{Type: "document_parsing_exception", Reason: field + " is a metadata field"}}
	}
	documents := s.indices[a.Index].documents
	old := documents[a.ID]
	existed := old.Source != ""
	if (a.Verb == "create" && existed) || (a.VersionType == "external_gte" && a.Version < old.Version) || (a.VersionType == "external" && a.Version <= old.Version) {
		return Item{Status: http.StatusConflict, Error: Error{Type: "version_conflict_engine_exception", Reason: "version conflict"}}
	}
	if a.VersionType == "" {
		a.Version = old.Version + 1
	}
	documents[a.ID] = Document{a.Source, a.Version}
	switch {
	case existed:
		return Item{Status: http.StatusOK}
	case a.Verb == "delete":
		return Item{Status: http.StatusNotFound}
	default:
		return Item{Status: http.StatusCreated}
	}
}

func metadataField(source string) string {
	var fields map[string]json.RawMessage
	if !strings.Contains(source, `"_`) || json.Unmarshal([]byte(source), &fields) != nil {
		return ""
	}
	for _, name := range []string{"_id", "_index", "_source", "_routing", "_version"} {
		if fields[name] != nil {
			return name
		}
	}
	return ""
}
