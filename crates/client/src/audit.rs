//! The calls that fetch and verify proofs (G14).

use std::sync::Arc;
use std::time::Duration;

use annal_audit::api::{ConsistencyResponse, EntryProof, FROM_PARAMETER, ManifestResponse, SIZES_PARAMETER};
use annal_audit::export::ProofLine;
use annal_audit::verify::{Growth, ProofError, VerifiedEntry, verify_consistency, verify_entry_proof};
use annal_audit::{Manifest, SignedNote, VerifierKey};
use bytes::{Bytes, BytesMut};
use futures_util::future::try_join_all;

use crate::attempt::read_json_if_found;
use crate::query::Request;
use crate::region::Region;
use crate::{
    Answer, BaseUrl, Client, EntryId, Error, Export, ExportFormat, Positions, Query, Result, Unavailable,
};

/// The minimum deadline for a further region's signature. That region may lag, and a failure discards a whole export.
const MIN_SIGNATURE_DEADLINE: Duration = Duration::from_secs(30);

/// The reason why a call that joins signatures or verifies a proof failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error("{region} did not sign the manifest")]
    MissingSignature { region: Box<BaseUrl>, source: Error },
    /// One of the regions has been altered, or they have accepted different gaps.
    #[error("{region} signs a different manifest than {first_region} for the same tree sizes")]
    RegionsDiffer { first_region: Box<BaseUrl>, region: Box<BaseUrl> },
}

/// An audit export in progress. Read it with [`Self::chunk`].
#[derive(Debug)]
pub struct AuditExport {
    /// How far the region was behind the log when the export started.
    pub lag: Duration,
    client: Client,
    export: Export,
    /// The last line received, which is withheld in case it is the manifest.
    last_line: BytesMut,
    signed_manifest: Option<SignedNote>,
}

impl Client {
    /// Fetches the current manifest of `account`, with the signature of every region. It verifies none.
    pub async fn manifest(&self, account: &str) -> Result<ManifestResponse, AuditError> {
        let Answer { value: response, region, .. } =
            self.fetch_json(&Request::new(&["accounts", account, "manifest"])).await?;
        self.add_signatures_to_response(response, &region).await
    }

    /// Fetches an entry with its inclusion proof, or `None` if the entry does not exist. It does not verify the proof.
    pub async fn entry_proof(&self, account: &str, id: EntryId) -> Result<Answer<Option<EntryProof>>> {
        let request = Request::new(&["accounts", account, "entries", &id.to_string(), "proof"]);
        self.send_with_failover(&request, read_json_if_found, Option::is_some).await
    }

    /// Verifies that one of `trusted_keys` has signed an entry. Returns `None` if the entry does not exist.
    pub async fn verify_entry(
        &self,
        account: &str,
        id: EntryId,
        trusted_keys: &[VerifierKey],
    ) -> Result<Option<VerifiedEntry>, AuditError> {
        let proof = self.entry_proof(account, id).await?.value;
        Ok(proof.map(|proof| verify_entry_proof(&proof, account, id, trusted_keys)).transpose()?)
    }

    /// Verifies that the account's trees extend those of `previous_manifest`. Returns the current manifest, which the
    /// caller should store for the next call.
    pub async fn verify_growth(
        &self,
        previous_manifest: &Manifest,
        trusted_keys: &[VerifierKey],
    ) -> Result<(ManifestResponse, Growth), AuditError> {
        let request = Request::new(&["accounts", previous_manifest.account(), "consistency"])
            .with_parameter(FROM_PARAMETER, Some(previous_manifest.to_tree_sizes()));
        // A region that only lags would appear to be rolled back, so the first attempt waits for the previous leaves.
        let last_positions: Positions =
            previous_manifest.trees().iter().map(|tree| tree.tree_id.to_position(tree.last_offset)).collect();
        let response: Answer<ConsistencyResponse> =
            match self.at_least(last_positions.iter()).fetch_json(&request).await {
                Ok(response) => response,
                Err(_) => self.fetch_json(&request).await?,
            };
        let growth = verify_consistency(&response, previous_manifest, trusted_keys)?;
        Ok((self.add_signatures_to_response(response.value.current, &response.region).await?, growth))
    }

    /// Starts an audit export of the account of `query`, whose only valid filters are `since` and `until`.
    pub async fn audit_export(&self, query: &Query) -> Result<AuditExport> {
        let export = self.start_export(&query.build_request("audit-export"), ExportFormat::Ndjson).await?;
        let lag = export.lag;
        Ok(AuditExport {
            lag,
            client: self.clone(),
            export,
            last_line: BytesMut::new(),
            signed_manifest: None,
        })
    }

    /// Like [`Self::add_signatures`], for the manifest and the checkpoints of `response`.
    async fn add_signatures_to_response(
        &self,
        mut response: ManifestResponse,
        first_region: &BaseUrl,
    ) -> Result<ManifestResponse, AuditError> {
        for other_response in self.add_signatures(&mut response.manifest, first_region).await? {
            for (tree, other_tree) in response.trees.iter_mut().zip(&other_response.trees) {
                // Equal manifests have equal checkpoints.
                _ = tree.checkpoint.merge_signatures(&other_tree.checkpoint);
            }
        }
        Ok(response)
    }

    /// Adds the signature of every region but `first_region` to `manifest_note`, and returns their responses.
    async fn add_signatures(
        &self,
        manifest_note: &mut SignedNote,
        first_region: &BaseUrl,
    ) -> Result<Vec<Answer<ManifestResponse>>, AuditError> {
        let manifest: Manifest = manifest_note.text().parse().map_err(ProofError::from)?;
        let request = &Request::new(&["accounts", manifest.account(), "manifest"])
            .with_parameter(SIZES_PARAMETER, Some(manifest.to_tree_sizes()));
        let fetch_signature = |region: &Arc<Region>| {
            let deadline = self.deadline.max(MIN_SIGNATURE_DEADLINE);
            let client = Self { regions: [region.clone()].into(), deadline, ..self.clone() };
            let region = Box::new(region.url.clone());
            async move {
                let fetch_result = client.fetch_json::<ManifestResponse>(request).await;
                fetch_result.map_err(|source| AuditError::MissingSignature { region, source })
            }
        };
        let other_regions = self.regions.iter().filter(|region| region.url != *first_region);
        let responses = try_join_all(Vec::from_iter(other_regions.map(fetch_signature))).await?;
        for response in &responses {
            if !manifest_note.merge_signatures(&response.manifest) {
                return Err(AuditError::RegionsDiffer {
                    first_region: first_region.clone().into(),
                    region: response.region.clone().into(),
                });
            }
        }
        Ok(responses)
    }
}

impl AuditExport {
    /// Returns the next lines. The last has the manifest, with the signature of every region. The export is complete
    /// only if this returns `None`.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, AuditError> {
        if self.signed_manifest.is_some() {
            return Ok(None);
        }
        while let Some(received_bytes) = self.export.chunk().await? {
            // The bytes before `search_start_index` have no newline.
            let search_start_index = self.last_line.len().saturating_sub(1);
            self.last_line.extend_from_slice(&received_bytes);
            let searched_bytes = &self.last_line[search_start_index..self.last_line.len().saturating_sub(1)];
            if let Some(newline_index) = searched_bytes.iter().rposition(|byte| *byte == b'\n') {
                return Ok(Some(self.last_line.split_to(search_start_index + newline_index + 1).freeze()));
            }
        }
        let Ok(ProofLine::End(mut end_line)) = serde_json::from_slice(&self.last_line) else {
            let cause = "the export was cut short: it does not end with a manifest".to_owned();
            return Err(Error::from(Unavailable { causes: vec![(self.export.region.clone(), cause)] }).into());
        };
        self.client.add_signatures(&mut end_line.manifest, &self.export.region).await?;
        self.signed_manifest = Some(end_line.manifest.clone());
        let mut line_bytes = Vec::new();
        ProofLine::End(end_line).write_json(&mut line_bytes);
        Ok(Some(line_bytes.into()))
    }

    /// Returns the manifest once the export is complete.
    pub fn signed_manifest(&self) -> Option<&SignedNote> {
        self.signed_manifest.as_ref()
    }
}
