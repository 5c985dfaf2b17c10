//! Serializes an `EntrySpec` as an imported CloudTrail event: `details` is the whole event, and the other fields
//! repeat some of its values.

use std::io::{self, Write};

use annal_client::Time;

use super::preset::{Preset, ValuePicker};
use super::spec::{EntrySpec, hash_with_seed};

const SESSIONS_PER_ACCOUNT: u64 = 500;
const ROLES: [&str; 6] = ["deployer", "autoscaler", "auditor", "developer", "backup", "operator"];
const REGIONS: [&str; 5] = ["us-east-1", "eu-west-1", "us-west-2", "eu-central-1", "ap-south-1"];
const INSTANCE_TYPES: [&str; 5] = ["t3.medium", "m6i.large", "c7g.xlarge", "r6i.2xlarge", "g5.4xlarge"];
const EVENT_NAMES: [&str; 6] = [
    "DescribeInstances",
    "CreateTags",
    "StartInstances",
    "StopInstances",
    "RunInstances",
    "TerminateInstances",
];
const USER_AGENTS: [&str; 4] = [
    "aws-cli/2.15.0 Python/3.11.6 Linux/6.1.0 exe/x86_64",
    "Boto3/1.34.11 md/Botocore#1.34.11 ua/2.0 os/linux#5.10 lang/python#3.12.1",
    "aws-sdk-go-v2/1.24.0 os/linux lang/go#1.21.5 api/ec2#1.141.0",
    "APN/1.0 HashiCorp/1.0 Terraform/1.6.6 terraform-provider-aws/5.31.0",
];

pub fn write_entry(entry_spec: &EntrySpec, json: &mut Vec<u8>) -> io::Result<()> {
    let EntrySpec { id, account, .. } = entry_spec;
    let mut picker = ValuePicker::new(entry_spec);
    let session_number = picker.pick_skewed(SESSIONS_PER_ACCOUNT);
    let role = ROLES[session_number as usize % ROLES.len()];
    let user_agent = USER_AGENTS[session_number as usize % USER_AGENTS.len()];
    let address = picker.pick_address(account, session_number);
    let aws_account = 100_000_000_000 + u64::from(account.0);
    let session_arn = format!("arn:aws:sts::{aws_account}:assumed-role/{role}/session-{session_number}");
    let role_id = format!("AROA{:016X}", hash_with_seed(session_number % ROLES.len() as u64, aws_account));
    let access_key_id = format!("ASIA{:016X}", hash_with_seed(session_number, !aws_account));
    let region = REGIONS[entry_spec.service_number as usize % REGIONS.len()];
    let event_name = picker.pick_item(&EVENT_NAMES);
    let event_time = Time::from_millis((id.timestamp_ms() / 1000 * 1000) as i64).to_string();
    let event_time = event_time.replace(".000Z", "Z");
    let request_id = format!("{}-{}", picker.pick_uuid_prefix(), entry_spec.get_request_word());
    let event_id = format!("{}-{:012x}", picker.pick_uuid_prefix(), picker.pick_uniform(1 << 48));
    let is_failure = picker.pick_uniform(25) == 0;
    let outcome = if is_failure { "failure" } else { "success" };
    let (subject_type, instance_id) = Preset::Cloudtrail.get_subject(entry_spec.incident_number);
    let (related_type, vpc_id) = Preset::Cloudtrail.get_related(entry_spec.service_number);

    write!(json, r#"{{"id":"{id}","account":"{account}","type":"{event_name}","outcome":"{outcome}","#)?;
    write!(json, r#""actor":{{"type":"AssumedRole","id":"{session_arn}","name":"{role}"}},"#)?;
    write!(json, r#""subject":{{"type":"{subject_type}","id":"{instance_id}"}},"#)?;
    write!(json, r#""related":[{{"type":"{related_type}","id":"{vpc_id}"}}],"#)?;
    write!(json, r#""context":{{"ip":"{address}","user_agent":"{user_agent}"}},"#)?;
    write!(json, r#""correlation_id":"{request_id}","source":"cloudtrail","source_id":"{event_id}","#)?;
    write!(json, r#""summary":"{event_name} on ec2.amazonaws.com","details":{{"eventVersion":"1.09","#)?;
    write!(json, r#""userIdentity":{{"type":"AssumedRole","#)?;
    write!(json, r#""principalId":"{role_id}:session-{session_number}","arn":"{session_arn}","#)?;
    write!(json, r#""accountId":"{aws_account}","accessKeyId":"{access_key_id}","#)?;
    write!(json, r#""sessionContext":{{"sessionIssuer":{{"type":"Role","principalId":"{role_id}","#)?;
    write!(json, r#""arn":"arn:aws:iam::{aws_account}:role/{role}","accountId":"{aws_account}","#)?;
    write!(json, r#""userName":"{role}"}},"attributes":{{"mfaAuthenticated":"false"}}}}}},"#)?;
    write!(json, r#""eventTime":"{event_time}","eventSource":"ec2.amazonaws.com","#)?;
    write!(json, r#""eventName":"{event_name}","awsRegion":"{region}","#)?;
    write!(json, r#""sourceIPAddress":"{address}","userAgent":"{user_agent}","#)?;
    if is_failure {
        write!(json, r#""errorCode":"Client.UnauthorizedOperation","#)?;
        write!(json, r#""errorMessage":"You are not authorized to perform this operation.","#)?;
    }
    write!(json, r#""requestParameters":{{"vpcId":"{vpc_id}","#)?;
    if event_name == "RunInstances" {
        write!(json, r#""instanceType":"{}","#, picker.pick_item(&INSTANCE_TYPES))?;
    }
    write!(json, r#""instancesSet":{{"items":[{{"instanceId":"{instance_id}"}}]}}}},"#)?;
    let is_read_only = event_name == "DescribeInstances";
    if is_read_only || is_failure {
        write!(json, r#""responseElements":null,"#)?;
    } else {
        write!(json, r#""responseElements":{{"requestId":"{request_id}","_return":true}},"#)?;
    }
    write!(json, r#""requestID":"{request_id}","eventID":"{event_id}","readOnly":{is_read_only},"#)?;
    write!(json, r#""eventType":"AwsApiCall","managementEvent":true,"#)?;
    write!(json, r#""recipientAccountId":"{aws_account}","eventCategory":"Management","#)?;
    write!(json, r#""tlsDetails":{{"tlsVersion":"TLSv1.3","cipherSuite":"TLS_AES_128_GCM_SHA256","#)?;
    write!(json, r#""clientProvidedHostHeader":"ec2.{region}.amazonaws.com"}}}}}}"#)
}
