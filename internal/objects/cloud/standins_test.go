package cloud

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// standIn speaks as much of the protocols of Google Cloud Storage and Azure Blob Storage
// as the drivers use. It has one bucket, named "bucket".
type standIn struct {
	mu      sync.Mutex
	objects map[string][]byte
	// parts holds Google's resumable uploads and Azure's blocks.
	parts map[string][]byte
}

func newStandIn() *standIn { return &standIn{objects: map[string][]byte{}, parts: map[string][]byte{}} }

// serve gives each request to a handler whole, one at a time.
func (s *standIn) serve(handle func(http.ResponseWriter, *http.Request, []byte) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			err = handle(w, r, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

func (s *standIn) list(prefix string) (files, folders []string) {
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		rest, within := strings.CutPrefix(name, prefix)
		if first, _, deeper := strings.Cut(rest, "/"); within && deeper {
			folders = append(folders, prefix+first+"/")
		} else if within {
			files = append(files, name)
		}
	}
	return files, slices.Compact(folders)
}

func (s *standIn) describeForGoogle(name string) map[string]string {
	return map[string]string{"bucket": "bucket", "name": name, "size": strconv.Itoa(len(s.objects[name])), "updated": time.Now().Format(time.RFC3339)}
}

func (s *standIn) google(w http.ResponseWriter, r *http.Request, body []byte) error {
	if r.URL.Path == "/upload/storage/v1/b/bucket/o" {
		return s.googleUpload(w, r, body)
	}
	if r.URL.Path == "/storage/v1/b/bucket/o" {
		files, folders := s.list(r.URL.Query().Get("prefix"))
		var items []map[string]string
		for _, name := range files {
			items = append(items, s.describeForGoogle(name))
		}
		return json.NewEncoder(w).Encode(map[string]any{"items": items, "prefixes": folders})
	}
	name, isAPI := strings.CutPrefix(r.URL.Path, "/storage/v1/b/bucket/o/")
	if !isAPI {
		name = strings.TrimPrefix(name, "/bucket/")
	}
	switch data, found := s.objects[name]; {
	case !found:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		delete(s.objects, name)
		w.WriteHeader(http.StatusNoContent)
	case isAPI:
		return json.NewEncoder(w).Encode(s.describeForGoogle(name))
	default:
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(data))
	}
	return nil
}

func (s *standIn) googleUpload(w http.ResponseWriter, r *http.Request, body []byte) error {
	query := r.URL.Query()
	switch id := query.Get("upload_id"); {
	case id != "":
		s.parts[id] = append(s.parts[id], body...)
		if body = s.parts[id]; strings.HasSuffix(r.Header.Get("Content-Range"), "/*") {
			w.Header().Set("X-Http-Status-Code-Override", "308")
			return nil
		}
	case query.Get("uploadType") == "resumable":
		id = strconv.Itoa(len(s.parts))
		s.parts[id] = nil
		w.Header().Set("Location", fmt.Sprintf("http://%s%s&upload_id=%s", r.Host, r.URL, id))
		return nil
	default:
		var err error
		if body, err = secondPart(r.Header.Get("Content-Type"), body); err != nil {
			return err
		}
	}
	name := query.Get("name")
	if _, taken := s.objects[name]; taken && query.Get("ifGenerationMatch") == "0" {
		w.WriteHeader(http.StatusPreconditionFailed)
		return nil
	}
	s.objects[name] = body
	described := s.describeForGoogle(name)
	described["crc32c"] = base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))))
	return json.NewEncoder(w).Encode(described)
}

func secondPart(contentType string, body []byte) ([]byte, error) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil, err
	}
	parts := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	if _, err := parts.NextPart(); err != nil {
		return nil, err
	}
	part, err := parts.NextPart()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(part)
}

func refuseAsAzure(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	w.WriteHeader(status)
}

func (s *standIn) azure(w http.ResponseWriter, r *http.Request, body []byte) error {
	query := r.URL.Query()
	rest, known := strings.CutPrefix(r.URL.Path, "/account/bucket")
	name := strings.TrimPrefix(rest, "/")
	switch data, found := s.objects[name]; {
	case !known:
		refuseAsAzure(w, http.StatusNotFound, "ContainerNotFound")
	case query.Get("comp") == "list":
		return s.azureList(w, query.Get("prefix"))
	case query.Get("comp") == "block":
		s.parts[query.Get("blockid")] = body
		w.WriteHeader(http.StatusCreated)
	case r.Method == http.MethodPut && found && r.Header.Get("If-None-Match") == "*":
		refuseAsAzure(w, http.StatusConflict, "BlobAlreadyExists")
	case query.Get("comp") == "blocklist":
		var blocks struct{ Latest []string }
		if err := xml.Unmarshal(body, &blocks); err != nil {
			return err
		}
		body = nil
		for _, id := range blocks.Latest {
			body = append(body, s.parts[id]...)
		}
		fallthrough
	case r.Method == http.MethodPut:
		s.objects[name] = body
		w.WriteHeader(http.StatusCreated)
	case !found:
		refuseAsAzure(w, http.StatusNotFound, "BlobNotFound")
	case r.Method == http.MethodDelete:
		delete(s.objects, name)
		w.WriteHeader(http.StatusAccepted)
	default:
		r.Header.Set("Range", r.Header.Get("X-Ms-Range"))
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("X-Ms-Creation-Time", time.Now().UTC().Format(http.TimeFormat))
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(data))
	}
	return nil
}

func (s *standIn) azureList(w http.ResponseWriter, prefix string) error {
	files, folders := s.list(prefix)
	listing := "<EnumerationResults><Blobs>"
	for _, name := range files {
		listing += fmt.Sprintf("<Blob><Name>%s</Name><Properties><Last-Modified>%s</Last-Modified><Content-Length>%d</Content-Length></Properties></Blob>",
			name, time.Now().UTC().Format(http.TimeFormat), len(s.objects[name]))
	}
	for _, name := range folders {
		listing += "<BlobPrefix><Name>" + name + "</Name></BlobPrefix>"
	}
	_, err := io.WriteString(w, listing+"</Blobs><NextMarker/></EnumerationResults>")
	return err
}
