package marklogictest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

var (
	userRoles    = []string{"rest-reader", "rest-writer"}
	otherRoles   = []string{"rest-admin", "admin"}
	capabilities = []string{"read", "update", "insert", "execute", "node-update"}
)

// A Document is a JSON document and its metadata.
type Document struct {
	Content     string
	Collections []string
	// Permissions maps roles to capabilities. The user lacks a capability that is given only to
	// roles other than rest-reader and rest-writer.
	Permissions map[string][]string
}

// PutDocument stores a document as it is, without any check.
func (s *Server) PutDocument(uri string, doc Document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databases[s.opts.Database].documents[uri] = doc.clone()
}

// Document returns the document at uri, whatever its permissions.
func (s *Server) Document(uri string) (Document, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	doc, ok := s.databases[s.opts.Database].documents[uri]
	return doc.clone(), ok
}

func (d Document) clone() Document {
	d.Collections, d.Permissions = slices.Clone(d.Collections), maps.Clone(d.Permissions)
	for role, granted := range d.Permissions {
		d.Permissions[role] = slices.Clone(granted)
	}
	return d
}

func (d Document) allows(capability string) bool {
	restricted := false
	for role, granted := range d.Permissions {
		if slices.Contains(granted, capability) {
			if slices.Contains(userRoles, role) {
				return true
			}
			restricted = true
		}
	}
	return !restricted
}

// locate checks what all document requests share. extra are the parameters of the method.
func (s *Server) locate(x *exchange, extra ...string) (db *database, uri string, err error) {
	if err := x.checkParameters(append(extra, "uri", "database", "format", "category")...); err != nil {
		return nil, "", err
	}
	if _, err := x.choice("format", "json"); err != nil {
		return nil, "", err
	}
	uris := x.request.Query["uri"]
	if len(uris) != 1 || uris[0] == "" {
		return nil, "", refusal(http.StatusBadRequest, "REST-REQUIREDPARAM", "exactly one uri is required")
	}
	db, err = s.databaseOf(x)
	return db, uris[0], err
}

func (s *Server) readDocument(x *exchange) error {
	db, uri, err := s.locate(x)
	if err != nil {
		return err
	}
	category, err := x.choice("category", "content", "metadata", "collections", "permissions")
	if err != nil {
		return err
	}
	s.mu.Lock()
	doc, exists := db.documents[uri]
	s.mu.Unlock()
	if !exists || !doc.allows("read") {
		return refusal(http.StatusNotFound, "RESTAPI-NODOCUMENT", "Resource or document does not exist: category: %s message: %s", category, uri)
	}
	body := doc.Content
	if category != "content" {
		if body, err = doc.metadata(category); err != nil {
			return err
		}
	}
	x.w.Header().Set("vnd.marklogic.document-format", "json")
	s.send(x, http.StatusOK, jsonType, body)
	return nil
}

func (d Document) metadata(category string) (string, error) {
	type permission struct {
		Role         string   `json:"role-name"`
		Capabilities []string `json:"capabilities"`
	}
	var metadata struct {
		Collections []string     `json:"collections,omitzero"`
		Permissions []permission `json:"permissions,omitzero"`
	}
	if category != "permissions" {
		metadata.Collections = append([]string{}, d.Collections...)
	}
	if category != "collections" {
		metadata.Permissions = []permission{}
		for _, role := range slices.Sorted(maps.Keys(d.Permissions)) {
			metadata.Permissions = append(metadata.Permissions, permission{role, d.Permissions[role]})
		}
	}
	text, err := json.Marshal(metadata)
	return string(text), err
}

func (s *Server) writeDocument(x *exchange) error {
	db, uri, err := s.locate(x, "collection", "perm:")
	if err != nil {
		return err
	}
	if _, err := x.choice("category", "content"); err != nil {
		return err
	}
	if given := x.mediaType("Content-Type"); given != jsonType {
		return refusal(http.StatusUnsupportedMediaType, "REST-INVALIDMIMETYPE", "the stand-in stores %s, not %s", jsonType, cmp.Or(given, "untyped content"))
	}
	if !json.Valid([]byte(x.request.Body)) {
		return refusal(http.StatusBadRequest, "XDMP-JSONDOC", "Document is not JSON")
	}
	permissions, err := s.permissionsOf(x)
	if err != nil {
		return err
	}
	status, err := s.store(db, uri, Document{Content: x.request.Body, Collections: x.request.Query["collection"], Permissions: permissions})
	if err != nil {
		return err
	}
	s.sendStatus(x, status)
	return nil
}

func (s *Server) permissionsOf(x *exchange) (map[string][]string, error) {
	permissions := map[string][]string{}
	for name, granted := range x.request.Query {
		role, ok := strings.CutPrefix(name, "perm:")
		if !ok {
			continue
		}
		if !slices.Contains(slices.Concat(userRoles, otherRoles, s.opts.Roles), role) {
			return nil, refusal(http.StatusBadRequest, "SEC-ROLEDNE", "Role does not exist: sec:role-name = %s", role)
		}
		for _, capability := range granted {
			if !slices.Contains(capabilities, capability) {
				return nil, invalidParameter("%s is %q, which is not a capability", name, capability)
			}
		}
		permissions[role] = granted
	}
	return permissions, nil
}

// store writes doc over any document at uri, which keeps the metadata that doc does not mention.
func (s *Server) store(db *database, uri string, doc Document) (status int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, exists := db.documents[uri]
	if !old.allows("update") {
		return 0, refusal(http.StatusBadRequest, "SEC-PERMDENIED", "Permission denied")
	}
	if doc.Collections == nil {
		doc.Collections = old.Collections
	}
	for role, granted := range old.Permissions {
		if _, named := doc.Permissions[role]; !named {
			doc.Permissions[role] = granted
		}
	}
	db.documents[uri] = doc
	if exists {
		return http.StatusNoContent, nil
	}
	return http.StatusCreated, nil
}
