// Command proofcheck verifies Annal's proofs with Go's transparency libraries, which share no code with Annal.
//
// It reads a proofBundle from standard input, and prints how many checkpoints and proofs it has verified.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type manifestResponse struct {
	Manifest string
	Trees    []struct{ Origin, Checkpoint string }
}

type inclusionProof struct {
	Leaf       []byte
	Index      int64
	Hashes     []tlog.Hash
	Checkpoint string
	TlogProof  string `json:"tlog_proof"`
}

// proofBundle has a public key and the responses of the routes.
type proofBundle struct {
	Key         string
	Previous    manifestResponse
	Consistency struct {
		Current manifestResponse
		Proofs  []struct {
			Origin string
			Hashes []tlog.Hash
		}
	}
	Inclusions []inclusionProof
}

// openCheckpoint verifies the signature of signedCheckpoint, and parses its text.
func openCheckpoint(signedCheckpoint string, verifier note.Verifier) (torchwood.Checkpoint, error) {
	checkpointNote, err := note.Open([]byte(signedCheckpoint), note.VerifierList(verifier))
	if err != nil {
		return torchwood.Checkpoint{}, err
	}
	return torchwood.ParseCheckpoint(checkpointNote.Text)
}

// openManifest verifies every signature in response, and returns its trees by origin.
func openManifest(response manifestResponse, verifier note.Verifier) (map[string]tlog.Tree, error) {
	if _, err := note.Open([]byte(response.Manifest), note.VerifierList(verifier)); err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	trees := map[string]tlog.Tree{}
	for _, signedTree := range response.Trees {
		checkpoint, err := openCheckpoint(signedTree.Checkpoint, verifier)
		if err != nil {
			return nil, fmt.Errorf("checkpoint of %s: %w", signedTree.Origin, err)
		}
		trees[checkpoint.Origin] = checkpoint.Tree
	}
	return trees, nil
}

// verifyInclusion verifies both encodings of proof.
func verifyInclusion(proof inclusionProof, verifier note.Verifier) error {
	checkpoint, err := openCheckpoint(proof.Checkpoint, verifier)
	if err != nil {
		return err
	}
	leafHash := tlog.RecordHash(proof.Leaf)
	if err := tlog.CheckRecord(proof.Hashes, checkpoint.N, checkpoint.Hash, proof.Index, leafHash); err != nil {
		return err
	}
	originPolicy := torchwood.OriginPolicy(checkpoint.Origin)
	policy := torchwood.ThresholdPolicy(2, originPolicy, torchwood.SingleVerifierPolicy(verifier))
	return torchwood.VerifyProof(policy, leafHash, []byte(proof.TlogProof))
}

func verifyBundle(bundle proofBundle) error {
	verifier, err := note.NewVerifier(bundle.Key)
	if err != nil {
		return fmt.Errorf("key: %w", err)
	}
	previousTrees, err := openManifest(bundle.Previous, verifier)
	if err != nil {
		return err
	}
	currentTrees, err := openManifest(bundle.Consistency.Current, verifier)
	if err != nil {
		return err
	}
	for _, proof := range bundle.Consistency.Proofs {
		previousTree := previousTrees[proof.Origin]
		currentTree := currentTrees[proof.Origin]
		err := tlog.CheckTree(proof.Hashes, currentTree.N, currentTree.Hash, previousTree.N, previousTree.Hash)
		if err != nil {
			return fmt.Errorf("consistency proof of %s: %w", proof.Origin, err)
		}
	}
	for _, proof := range bundle.Inclusions {
		if err := verifyInclusion(proof, verifier); err != nil {
			return fmt.Errorf("inclusion proof of leaf %d: %w", proof.Index, err)
		}
	}
	fmt.Printf("%d checkpoints, %d consistency proofs, %d inclusion proofs\n",
		len(previousTrees)+len(currentTrees), len(bundle.Consistency.Proofs), len(bundle.Inclusions))
	return nil
}

func main() {
	var bundle proofBundle
	if err := json.NewDecoder(os.Stdin).Decode(&bundle); err != nil {
		log.Fatal(err)
	}
	if err := verifyBundle(bundle); err != nil {
		log.Fatal(err)
	}
}
