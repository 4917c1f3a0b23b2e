package kubernetes

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/fabricwarden/fabricwarden/agent/config"
)

// serverThatNamesTheCaller refuses every call, with the caller's certificate and token as the reason. It returns a
// request whose kubeconfig lies in dir and has the given user.
func serverThatNamesTheCaller(t *testing.T, dir, user string) Request {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := r.Header.Get("Authorization")
		for _, certificate := range r.TLS.PeerCertificates {
			caller += certificate.Subject.CommonName
		}
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `{"message": %q}`, caller)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)

	kubeconfig := filepath.Join(dir, "kubeconfig")
	content := fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: %s}]`, server.URL, user)
	if err := os.WriteFile(kubeconfig, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Request{Settings: config.Kubernetes{Kubeconfig: kubeconfig, NodeName: "n1"}}
}

// writeCertificate puts a certificate and its key into one file, as the kubelet does.
func writeCertificate(t *testing.T, file, commonName string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	content := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	content = append(content, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(certificateErr, keyErr, os.WriteFile(file, content, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestTheNextSyncUsesARotatedCertificate(t *testing.T) {
	dir := t.TempDir()
	req := serverThatNamesTheCaller(t, dir, "{client-certificate: current.pem, client-key: current.pem}")
	sync := NewSyncer()
	for _, name := range []string{"old", "rotated"} {
		writeCertificate(t, filepath.Join(dir, "current.pem"), name)
		if _, err := sync(t.Context(), req); fmt.Sprint(err) != name {
			t.Errorf("the server saw %v, want %s", err, name)
		}
	}
}

func TestACredentialPluginGetsItsArguments(t *testing.T) {
	const version = "client.authentication.k8s.io/v1"
	credential := `{"apiVersion": "` + version + `", "kind": "ExecCredential", "status": {"token": "abc"}}`
	user := fmt.Sprintf("{exec: {apiVersion: %s, interactiveMode: Never, command: echo, args: [%q]}}",
		version, credential)
	_, err := NewSyncer()(t.Context(), serverThatNamesTheCaller(t, t.TempDir(), user))
	if fmt.Sprint(err) != "Bearer abc" {
		t.Errorf("the server saw %v", err)
	}
}

func TestAStuckSyncIsReportedAndDoesNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		unstuck := make(chan struct{})
		sync := withTimeout(func(ctx context.Context, _ Request) (Result, error) {
			started.Add(1)
			<-unstuck
			return Result{}, ctx.Err()
		})
		for range 3 {
			if _, err := sync(t.Context(), Request{}); !strings.Contains(fmt.Sprint(err), "did not end within") {
				t.Errorf("got %v", err)
			}
		}
		close(unstuck)
		if _, err := sync(t.Context(), Request{}); err != nil || started.Load() != 2 {
			t.Errorf("got %v after %d starts", err, started.Load())
		}
	})
}
